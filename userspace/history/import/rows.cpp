#include "history/import/rows.h"

#include <algorithm>
#include <charconv>
#include <ctime>

#include "policies/predictor/script.h"
#include "policies/rules/parse_error.h"
#include "support/units.h"

namespace sea::history {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kLongestRow = 256 << 10;

bool is_of_a_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '%'; }

std::string trimmed(std::string_view text) {
  const size_t start = std::min(text.find_first_not_of(" \t"), text.size());
  return std::string{text.substr(start, text.find_last_not_of(" \t") + 1 - start)};
}

// What stands between a header's first two names. Empty if that is only spaces.
std::string separator_in(std::string_view header) {
  const auto* const first_end =
      std::find_if_not(std::ranges::find_if(header, is_of_a_name), header.end(), is_of_a_name);
  std::string separator{first_end, std::find_if(first_end, header.end(), is_of_a_name)};
  std::erase_if(separator, [](char c) { return c == ' ' || c == '"'; });
  return separator;
}

// Only a spreadsheet's separators come with quotes.
Cells split_cells(std::string_view line, const std::string& separator) {
  Cells cells;
  for (size_t start = 0; start <= line.size();) {
    std::string cell;
    const bool may_quote = (separator == "," || separator == ";") && line.substr(start).starts_with('"');
    for (; may_quote && line.substr(start).starts_with('"');) {
      const size_t end = std::min(line.find('"', start + 1), line.size());
      cell.append(cell.empty() ? "" : "\"").append(line.substr(start + 1, end - start - 1));
      start = std::min(end + 1, line.size());
    }
    const size_t end = std::min(line.find(separator, start), line.size());
    cells.push_back(cell.append(line.substr(start, end - start)));
    start = end + separator.size();
  }
  return cells;
}

Cells names_in(std::string_view header) {
  const std::string separator = separator_in(header);
  Cells names;
  if (separator.empty()) {
    for (const std::string_view word : predictor::words_of(header)) names.emplace_back(word);
  } else {
    names = split_cells(header, separator);
  }
  for (std::string& name : names) name = policy::lower_case(trimmed(name)), std::erase(name, '"');
  return names;
}

class RowReader {
 public:
  RowReader(const Source& source, const TableForm& form) : source_{source}, form_{form}, rest_{source.text} {}

  bool read(FunctionRef<void(const Row&)> take) {
    while (!rest_.empty()) {
      const std::string_view line = take_line();
      if (is_header(line, form_)) {
        start_table(line);
      } else if (!names_.empty() && line.find_first_not_of(" \t" + separator_) != std::string_view::npos) {
        const std::string place = printable(source_.name) + ':' + std::to_string(line_);
        take(likeliest_row(separator_.empty() ? cut_columns(line) : take_cells(line, place), place));
      }
    }
    return !names_.empty();
  }

 private:
  [[nodiscard]] std::string_view next_line() const { return rest_.substr(0, rest_.find('\n')); }
  std::string_view take_line() {
    const std::string_view line = next_line();
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++line_;
    return line;
  }

  void start_table(std::string_view header) {
    names_ = names_in(header);
    separator_ = separator_in(header);
    free_columns_.clear();
    for (const std::string_view name : form_.free_text) {
      if (const auto found = std::ranges::find(names_, name); found != names_.end())
        free_columns_.push_back(found - names_.begin());
    }
    if (!separator_.empty()) return;
    const std::string_view dashes = take_line();
    starts_.clear();
    for (const std::string_view run : predictor::words_of(dashes)) starts_.push_back(run.data() - dashes.data());
    if (starts_.size() != names_.size() || dashes.find_first_not_of("- ") != std::string_view::npos)
      throw Refusal{policy::located(source_.name, line_,
                                    std::string{"the header has no line of dashes under its columns; "} + form_.cure)};
  }

  [[nodiscard]] Cells cut_columns(std::string_view line) const {
    Cells cells;
    for (size_t index = 0; index < starts_.size(); ++index) {
      const size_t width = index + 1 < starts_.size() ? starts_[index + 1] - starts_[index] : line.size();
      cells.emplace_back(line.substr(std::min(starts_[index], line.size()), width));
    }
    return cells;
  }

  // Text with a newline in it goes on in the next line.
  [[nodiscard]] bool goes_on(const Cells& cells) const {
    if (rest_.empty() || is_header(next_line(), form_)) return false;
    if (cells.size() < names_.size())
      return std::ranges::count(std::span{names_}.first(cells.size()), form_.free_text[0]) > 0;
    return names_.back() == form_.free_text[0] && split_cells(next_line(), separator_).size() < names_.size();
  }

  Cells take_cells(std::string_view first_line, const std::string& place) {
    std::string text{first_line};
    Cells cells = split_cells(text, separator_);
    for (; text.size() <= kLongestRow && goes_on(cells); cells = split_cells(text, separator_))
      text.append("\n").append(take_line());
    if (text.size() > kLongestRow)
      throw Refusal{place + ": the row is longer than " + format_size(kLongestRow) + "; " + form_.cure};
    if (cells.size() < names_.size() || (cells.size() > names_.size() && free_columns_.empty()))
      throw Refusal{place + ": the row has " + counted(cells.size(), "field") + ", and the header " +
                    std::to_string(names_.size()) + "; " + form_.cure};
    return cells;
  }

  // Cells beyond the header's number are pieces of free text. The second such column gets `pieces`, the first the rest.
  [[nodiscard]] Row row_of(const Cells& cells, const std::string& place, size_t pieces) const {
    std::vector<size_t> extra(names_.size());
    if (!free_columns_.empty()) extra[free_columns_[0]] = cells.size() - names_.size() - pieces;
    if (pieces > 0) extra[free_columns_[1]] = pieces;
    Row row{place};
    for (size_t column = 0, next = 0; column < names_.size(); ++column) {
      std::string text = cells[next++];
      for (; extra[column] > 0; --extra[column]) text.append(separator_).append(cells[next++]);
      row.cells[names_[column]] = trimmed(text);
    }
    return row;
  }

  [[nodiscard]] Row likeliest_row(const Cells& cells, const std::string& place) const {
    constexpr size_t kMostPieces = 16;
    const size_t most = std::min(cells.size() - names_.size(), kMostPieces);
    for (size_t pieces = 0; most > 0 && pieces <= most && free_columns_.size() > 1 && form_.is_aligned != nullptr;
         ++pieces) {
      if (Row row = row_of(cells, place, pieces); form_.is_aligned(row)) return row;
    }
    return row_of(cells, place, 0);
  }

  const Source& source_;
  const TableForm& form_;
  std::string_view rest_;
  size_t line_ = 0;
  Cells names_;
  std::vector<size_t> free_columns_;  // in the form's order
  std::string separator_;
  std::vector<size_t> starts_;  // of the columns, if there is no separator
};

}  // namespace

std::string Row::text(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (const auto found = cells.find(name); found != cells.end() && !found->second.empty() && found->second != "-")
      return found->second;
  }
  return {};
}

std::optional<int64_t> Row::number(std::initializer_list<const char*> names,
                                   std::optional<int64_t> (*parse)(const std::string&), const char* example) const {
  for (const char* name : names) {
    const std::string value = text({name});
    if (value.empty()) continue;
    if (const std::optional<int64_t> found = parse(value)) return found;
    throw Refusal{place + ": " + name + " is " + policy::in_quotes(value) + ", and should look like " + example +
                  "; import the file as its program wrote it"};
  }
  return {};
}

bool is_header(std::string_view line, const TableForm& form) {
  constexpr size_t kLongestHeader = 8 << 10;
  if (line.size() > kLongestHeader) return false;
  const Cells names = names_in(line);
  const auto is_name = [](const std::string& name) {
    return name.empty() ||
           (std::isdigit(static_cast<unsigned char>(name[0])) == 0 && std::ranges::all_of(name, is_of_a_name));
  };
  return names.size() > 1 && std::ranges::find_first_of(names, form.keys) != names.end() &&
         std::ranges::all_of(names, is_name);
}

bool read_rows(const Source& source, const TableForm& form, FunctionRef<void(const Row&)> take) {
  return RowReader{source, form}.read(take);
}

std::optional<int64_t> parse_count(const std::string& text) {
  constexpr int64_t kLargest = int64_t{1} << 50;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() && number >= 0 && number <= kLargest
             ? std::optional{number}
             : std::nullopt;
}

std::optional<int64_t> parse_bytes(const std::string& text) {
  const std::optional<uint64_t> bytes = parse_size(text);
  return bytes && *bytes <= uint64_t{1} << 48 ? std::optional<int64_t>{*bytes} : std::nullopt;
}

std::optional<int64_t> parse_date(const std::string& text) {
  constexpr int64_t kLatest = int64_t{1} << 33;
  std::optional<int64_t> seconds = parse_count(text);
  if (seconds > kLatest) *seconds /= 1000;
  for (const char* format : {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"}) {
    if (tm parts{.tm_isdst = -1}; !seconds && strptime(text.c_str(), format, &parts) != nullptr)
      seconds = mktime(&parts);
  }
  return seconds > 0 && seconds < kLatest ? seconds : std::nullopt;
}

}  // namespace sea::history
