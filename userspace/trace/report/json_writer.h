// Writes JSON as a stream. A report can list a million files, which a document tree would not hold in its memory.
#pragma once

#include <concepts>
#include <ostream>
#include <string>
#include <string_view>

#include "support/sys.h"

namespace sea::trace {

class JsonWriter {
 public:
  explicit JsonWriter(std::ostream& out) : out_{out} {}
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;
  ~JsonWriter() { out_ << buffer_; }

  // Each takes '{' or '[', or the bracket that closes it.
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);
  JsonWriter& key(std::string_view name);

  // Valid UTF-8, in which direction marks are escaped. The result is safe inside an HTML script element too.
  JsonWriter& text(std::string_view text);
  // Any bytes, as printable() shows them.
  JsonWriter& bytes(std::string_view bytes);
  JsonWriter& boolean(bool value) { return literal(value ? "true" : "false"); }
  JsonWriter& null() { return literal("null"); }
  JsonWriter& number(std::integral auto value) { return literal(std::to_string(value)); }
  // To the microsecond.
  JsonWriter& seconds(Nanoseconds duration);

 private:
  JsonWriter& literal(std::string_view text);

  std::ostream& out_;
  std::string buffer_;
  bool needs_comma_ = false;
};

}  // namespace sea::trace
