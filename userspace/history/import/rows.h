// Tables of text as programs print them: with any separator, or in columns over a line of dashes.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "history/import/import.h"

namespace sea::history {

struct Row {
  std::string place;                         // "FILE:LINE"
  std::map<std::string, std::string> cells;  // by their columns' names in lower case

  // The first of these that has a value. "-" is none.
  [[nodiscard]] std::string text(std::initializer_list<const char*> names) const;
  // The same, read by `parse`. Throws Refusal if that gives nothing.
  [[nodiscard]] std::optional<int64_t> number(std::initializer_list<const char*> names,
                                              std::optional<int64_t> (*parse)(const std::string&),
                                              const char* example) const;
  // The same in seconds since the epoch, or 0 if there is none or it cannot be read.
  [[nodiscard]] int64_t date(std::initializer_list<const char*> names, Imported& imported) const;
};

struct TableForm {
  std::vector<std::string_view> keys;       // a header has one of these columns
  std::vector<std::string_view> free_text;  // columns that may hold the separator; the first may also hold newlines
  const char* cure;
  bool (*is_aligned)(const Row&) = nullptr;  // tells which of the first two such columns held a separator
};

// Whether this line starts such a table.
bool is_header(std::string_view line, const TableForm& form);
// Skips what comes before the first header, and follows any later one. False if there is none.
bool read_rows(const Source& source, const TableForm& form, FunctionRef<void(const Row&)> take);

// Each gives nothing for anything else.
std::optional<int64_t> parse_count(const std::string& text);
std::optional<int64_t> parse_bytes(const std::string& text);
// In seconds since the epoch, from those, from milliseconds, or from a local date and time.
std::optional<int64_t> parse_date(const std::string& text);

}  // namespace sea::history
