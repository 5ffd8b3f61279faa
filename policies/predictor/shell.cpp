#include "policies/predictor/shell.h"

#include <algorithm>
#include <set>
#include <utility>

#include "policies/predictor/script.h"
#include "support/path.h"

namespace sea::predictor {
namespace {

using Names = std::set<std::string_view>;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
bool is_separator(char c) { return has("\n;|&()`", {&c, 1}); }

// Takes a word with its quotes, or one separator, off the front of a text. Empty if a quote is never closed.
std::string_view take_token(std::string_view& text) {
  size_t end = 0;
  for (; end < text.size() && text[end] != ' '; ++end) {
    const char c = text[end];
    const bool redirects = text.substr(end).starts_with("&>") || (c == '&' && end > 0 && text[end - 1] == '>');
    if (is_separator(c) && !redirects) break;
    if (c == '\\') ++end;
    if (c != '\'' && c != '"') continue;
    while (++end < text.size() && text[end] != c) end += c == '"' && text[end] == '\\' ? 1 : 0;
    if (end >= text.size()) return {};
  }
  const std::string_view token = text.substr(0, std::max<size_t>(end, 1));
  text.remove_prefix(token.size());
  return token;
}

bool hides_command(std::string_view token) {
  return token.starts_with("-exec") || (has(token, "\"") && (has(token, "$(") || has(token, "`")));
}

bool is_assignment(std::string_view token) {
  const size_t end = token.find_first_of("=/$");
  return end != std::string_view::npos && token[end] == '=';
}

bool is_small_tool(std::string_view command) {
  // As they are mostly used, they pass over their input once, in a few megabytes. `sort` and `xz` do not.
  static const Names kSmallTools{
      "awk",    "basename", "bunzip2", "bzip2",    "cat",      "chmod", "cmp",   "cp",  "cut", "date",      "dirname",
      "egrep",  "find",     "gawk",    "grep",     "gunzip",   "gzip",  "head",  "ln",  "ls",  "md5sum",    "mkdir",
      "mktemp", "mv",       "paste",   "readlink", "realpath", "rm",    "rmdir", "sed", "seq", "sha256sum", "sleep",
      "tail",   "tar",      "tee",     "touch",    "tr",       "uniq",  "unzip", "wc",  "zcat"};
  const std::string_view name = last_component(command);
  const std::string_view directory = command.substr(0, command.size() - name.size());
  return (directory.empty() || directory == "/bin/" || directory == "/usr/bin/") && kSmallTools.contains(name);
}

// A job's text starts with a line that names its shell, or its script if that was run directly.
std::string_view without_name(std::string_view script) {
  static const Names kShells{"bash", "dash", "sbatch", "sh", "zsh"};
  std::string_view rest = script;
  const std::string_view line = take_line(rest);
  return !has(line, " ") && (kShells.contains(line) || line.ends_with(".sh")) ? rest : script;
}

// Passes over the lines of the here-document that a word such as <<-'END' has announced. False if it does not end.
bool skip_document(std::string_view& text, std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of("<-'\""), word.size()));
  word = word.substr(0, word.find_first_of("'\""));
  while (!text.empty()) {
    if (take_line(text) == word) return true;
  }
  return false;
}

}  // namespace

bool runs_only_small_tools(std::string_view script) {
  // A command comes next after these.
  static const Names kOpeners{"!", "{", "do", "elif", "else", "exec", "if", "then", "time", "until", "while"};
  // Those that run no other command.
  static const Names kBuiltins{":",       "[",     "[[",     "}",      "break", "case",   "cd",    "continue",
                               "declare", "done",  "echo",   "esac",   "exit",  "export", "false", "fi",
                               "for",     "local", "module", "printf", "pwd",   "read",   "set",   "shift",
                               "test",    "true",  "ulimit", "umask",  "unset", "wait"};
  script = without_name(script);
  std::string_view document;
  bool starts_command = true;
  bool runs_tool = false;
  while (!script.empty()) {
    if (script.starts_with(' ') || script.starts_with("\\\n")) {
      script.remove_prefix(script[0] == ' ' ? 1 : 2);
      continue;
    }
    if (script.starts_with('#')) script.remove_prefix(std::min(script.find('\n'), script.size() - 1));
    const std::string_view token = take_token(script);
    if (token.empty() || hides_command(token)) return false;
    if (token.size() == 1 && is_separator(token[0])) {
      if (token == "\n" && !document.empty() && !skip_document(script, std::exchange(document, {}))) return false;
      starts_command = true;
    } else if (token.starts_with("<<") && !token.starts_with("<<<")) {
      document = token;
    } else if (token == "=") {
      starts_command = false;  // see argument_line()
    } else if (starts_command && !is_assignment(token) && !kOpeners.contains(token)) {
      starts_command = false;
      if (kBuiltins.contains(token)) continue;
      if (!is_small_tool(token)) return false;
      runs_tool = true;
    }
  }
  return runs_tool;
}

}  // namespace sea::predictor
