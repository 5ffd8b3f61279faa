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

// How a table parts its cells, as its header shows.
struct Dialect {
  std::string separator;  // what stands between the first two names; empty if that is only spaces
  // sacct and Nextflow quote nothing, and a quote in their tables is a part of the text.
  bool has_quotes = false;

  static Dialect of(std::string_view header) {
    const auto* const first_end =
        std::find_if_not(std::ranges::find_if(header, is_of_a_name), header.end(), is_of_a_name);
    std::string separator{first_end, std::find_if(first_end, header.end(), is_of_a_name)};
    std::erase_if(separator, [](char c) { return c == ' ' || c == '"'; });
    // A spreadsheet quotes only the cells that need it, and so not its header.
    return {separator, separator == "," || separator == ";" || header.find('"') != std::string_view::npos};
  }

  struct Line {
    Cells cells;
    bool ends_in_quotes = false;
  };
  [[nodiscard]] Line split(std::string_view line) const {
    Line result;
    for (size_t start = 0; start <= line.size();) {
      std::string cell;
      const size_t opening = std::min(line.find_first_not_of(' ', start), line.size());
      for (size_t quote = opening; has_quotes && line.substr(quote).starts_with('"'); quote = start) {
        const size_t closing = std::min(line.find('"', quote + 1), line.size());
        result.ends_in_quotes = closing == line.size();
        // Two quotes in a row stand for one.
        cell.append(quote == opening ? "" : "\"").append(line.substr(quote + 1, closing - quote - 1));
        start = std::min(closing + 1, line.size());
      }
      const size_t end = std::min(line.find(separator, start), line.size());
      result.cells.push_back(cell.append(line.substr(start, end - start)));
      start = end + separator.size();
    }
    return result;
  }
};

Cells names_in(std::string_view header) {
  const Dialect dialect = Dialect::of(header);
  Cells names;
  if (dialect.separator.empty()) {
    for (const std::string_view word : predictor::words_of(header)) names.emplace_back(word);
  } else {
    names = dialect.split(header).cells;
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
      } else if (!names_.empty() && line.find_first_not_of(" \t\"" + dialect_.separator) != std::string_view::npos) {
        const std::string place = printable(source_.name) + ':' + std::to_string(line_);
        take(likeliest_row(dialect_.separator.empty() ? cut_columns(line) : take_cells(line, place), place));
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
    dialect_ = Dialect::of(header);
    free_columns_.clear();
    for (const std::string_view name : form_.free_text) {
      if (const auto found = std::ranges::find(names_, name); found != names_.end())
        free_columns_.push_back(found - names_.begin());
    }
    if (!dialect_.separator.empty()) return;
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
  [[nodiscard]] bool goes_on(const Dialect::Line& line) const {
    const Cells& cells = line.cells;
    if (rest_.empty() || is_header(next_line(), form_)) return false;
    if (line.ends_in_quotes) return true;
    if (cells.size() < names_.size())
      return std::ranges::count(std::span{names_}.first(cells.size()), form_.free_text[0]) > 0;
    return names_.back() == form_.free_text[0] && dialect_.split(next_line()).cells.size() < names_.size();
  }

  Cells take_cells(std::string_view first_line, const std::string& place) {
    std::string text{first_line};
    Dialect::Line line = dialect_.split(text);
    for (; text.size() <= kLongestRow && goes_on(line); line = dialect_.split(text))
      text.append("\n").append(take_line());
    if (text.size() > kLongestRow)
      throw Refusal{place + ": the row is longer than " + format_size(kLongestRow) + "; " + form_.cure};
    if (line.ends_in_quotes) throw Refusal{place + ": the row opens a quote that is never closed; " + form_.cure};
    const Cells& cells = line.cells;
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
      for (; extra[column] > 0; --extra[column]) text.append(dialect_.separator).append(cells[next++]);
      row.cells[names_[column]] = trimmed(text);
    }
    return row;
  }

  [[nodiscard]] Row likeliest_row(const Cells& cells, const std::string& place) const {
    constexpr size_t kMostPieces = 16;
    if (cells.size() == names_.size() || free_columns_.size() < 2 || form_.is_aligned == nullptr)
      return row_of(cells, place, 0);
    const size_t most = std::min(cells.size() - names_.size(), kMostPieces);
    for (size_t pieces = 0; pieces <= most; ++pieces) {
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
  Dialect dialect_;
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

int64_t Row::date(std::initializer_list<const char*> names, Imported& imported) const {
  const std::string value = text(names);
  const std::optional<int64_t> seconds = parse_date(value);
  // Words such as "Unknown" say that there is none.
  if (!seconds && value.find_first_of("123456789") != std::string::npos && imported.unread_date.empty())
    imported.unread_date = place + ": the date " + policy::in_quotes(value);
  return seconds.value_or(0);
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
