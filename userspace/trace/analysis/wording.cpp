#include "trace/analysis/wording.h"

#include "support/path.h"
#include "support/text.h"

namespace sea::trace {
namespace {

// The length of the mark that starts `text`, or zero.
size_t mark_length(std::string_view text) {
  // UTF-8 sorts as the code points do.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kMarks{{
      {"\xd8\x9c", "\xd8\x9c"},          // U+061C
      {"\xe2\x80\x8b", "\xe2\x80\x8b"},  // U+200B
      {"\xe2\x80\x8e", "\xe2\x80\x8f"},  // U+200E and U+200F
      {"\xe2\x80\xa8", "\xe2\x80\xae"},  // U+2028 to U+202E; NOLINT(misc-misleading-bidirectional)
      {"\xe2\x81\xa0", "\xe2\x81\xaf"},  // U+2060 to U+206F
      {"\xef\xbb\xbf", "\xef\xbb\xbf"},  // U+FEFF
  }};
  if (static_cast<unsigned char>(text[0]) < 0x80) return 0;
  for (const auto& [first, last] : kMarks) {
    const std::string_view start = text.substr(0, first.size());
    if (start >= first && start <= last) return first.size();
  }
  return 0;
}

std::string sea_line(const Analysis& analysis, std::string line, const std::vector<std::string>& bases,
                     const std::vector<std::string>& options) {
  if (bases != std::vector{analysis.beginning.working_directory}) {
    for (const std::string& base : bases) line += " --dir " + pasteable(base);
  }
  for (const std::string& option : options) line += " " + pasteable(option);
  return in_working_directory(analysis, line + " -- " + job_command(analysis));
}

}  // namespace

std::string without_marks(std::string_view text) {
  std::string shown;
  for (size_t escaped = 0; !text.empty(); text.remove_prefix(1)) {
    escaped = escaped > 1 ? escaped - 1 : mark_length(text);
    if (escaped == 0) shown += text[0];
    if (escaped > 0) shown += printable(text.substr(0, 1));
  }
  return shown;
}

std::string short_path(const Analysis& analysis, std::string_view path) {
  const std::string& directory = analysis.beginning.working_directory;
  if (directory.size() > 1 && is_within(path, directory))
    path = path.size() == directory.size() ? "." : after(path, directory.size() + 1);
  return without_marks(printable(path));
}

std::string quoted_path(const Analysis& analysis, std::string_view path) {
  return '"' + short_path(analysis, path) + '"';
}

// Only the form $'...' has escapes.
std::string pasteable(std::string_view word) {
  const std::string quoted = shell_word(word);
  const std::string shown = without_marks(quoted);
  return shown != quoted && shown.starts_with('\'') ? '$' + shown : shown;
}

std::string job_command(const Analysis& analysis) {
  std::string command;
  for (const std::string& word : analysis.beginning.command) command += (command.empty() ? "" : " ") + pasteable(word);
  return command;
}

std::string in_working_directory(const Analysis& analysis, const std::string& command) {
  const std::string& directory = analysis.beginning.working_directory;
  return directory.empty() ? command : "cd " + pasteable(directory) + " && " + command;
}

std::string job_line(const Analysis& analysis) { return in_working_directory(analysis, job_command(analysis)); }

std::string run_line(const Analysis& analysis, const std::vector<std::string>& bases,
                     const std::vector<std::string>& options) {
  return sea_line(analysis, "sea run", bases, options);
}

std::string trace_line(const Analysis& analysis, const std::vector<std::string>& bases) {
  return sea_line(analysis, "sea trace", bases, {"-o", "without-sea.trace"});
}

}  // namespace sea::trace
