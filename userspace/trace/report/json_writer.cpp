#include "trace/report/json_writer.h"

#include <algorithm>
#include <utility>

#include "support/path.h"
#include "support/text.h"
#include "trace/analysis/wording.h"

namespace sea::trace {

JsonWriter& JsonWriter::literal(std::string_view text) {
  constexpr size_t kBufferBytes = 64 << 10;
  if (buffer_.size() > kBufferBytes) {
    out_ << buffer_;
    buffer_.clear();
  }
  if (std::exchange(needs_comma_, true)) buffer_ += ',';
  buffer_ += text;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  literal({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  buffer_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  literal("\"").buffer_.append(name).append("\":");
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::text(std::string_view text) {
  literal("\"");
  for (const char c : without_marks(text)) {
    if (c == '"' || c == '\\') {
      buffer_ += {'\\', c};
    } else if (c == '<' || static_cast<unsigned char>(c) < ' ') {
      buffer_ += Text<8>{"\\u"}.number(static_cast<unsigned char>(c), 16, 4).view();
    } else {
      buffer_ += c;
    }
  }
  buffer_ += '"';
  return *this;
}

JsonWriter& JsonWriter::bytes(std::string_view bytes) {
  const bool plain = std::all_of(bytes.begin(), bytes.end(), [](char c) { return c >= ' ' && c <= '~' && c != '\\'; });
  return plain ? text(bytes) : text(printable(bytes));
}

JsonWriter& JsonWriter::seconds(Nanoseconds duration) {
  const auto microseconds = static_cast<uint64_t>(std::max<Nanoseconds>(duration, 0) / 1000);
  Text<32> digits;
  digits.number(microseconds / 1'000'000) << ".";
  return literal(digits.number(microseconds % 1'000'000, 10, 6).view());
}

}  // namespace sea::trace
