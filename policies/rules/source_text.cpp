#include "policies/rules/source_text.h"

#include <algorithm>
#include <initializer_list>

#include "policies/rules/parse_error.h"
#include "policies/rules/policy.h"
#include "support/error.h"
#include "support/units.h"

namespace sea::policy {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kDosEndOfFile = "\x1a";

[[noreturn]] void refuse_at(std::string_view text, size_t offset, const std::string& source_name,
                            const std::string& message) {
  throw Refusal{located(source_name, 1 + std::ranges::count(text.substr(0, offset), '\n'), message)};
}

std::string with_plain_newlines(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      plain += text[i];
    } else if (text.substr(i + 1, 1) != "\n") {
      plain += '\n';
    }
  }
  return plain;
}

void check_encoding(std::string_view text, const std::string& source_name) {
  for (std::string_view rest = text; !rest.empty();) {
    const uint32_t character = rule_program::take_character(rest);
    if (character != 0 && character < rule_program::kStrayBytes) continue;
    const size_t offset = text.size() - rest.size() - 1;
    refuse_at(text, offset, source_name,
              "the byte " + printable(text.substr(offset, 1)) + " is not UTF-8 text; save the file as UTF-8");
  }
}

// The offset of the last character of the string that opens at `start`.
size_t end_of_string(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string triple(3, quote);
  const bool multi_line = text.substr(start).starts_with(triple);
  for (size_t i = start + (multi_line ? 3 : 1); i < text.size(); ++i) {
    if (text[i] == '\\' && quote == '"') {
      ++i;
    } else if (!multi_line && (text[i] == quote || text[i] == '\n')) {
      return i;
    } else if (multi_line && text.substr(i).starts_with(triple)) {
      return std::min(text.find_first_not_of(quote, i), text.size()) - 1;
    }
  }
  return text.size();
}

std::string cure_for_unquoted(std::string_view character) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> characters) {
    return std::ranges::find(characters, character) != characters.end();
  };
  if (is_one_of({"\u201c", "\u201d", "\u2018", "\u2019"})) return "replace curly quotes with straight ones";
  if (is_one_of({"\u00a0", "\u202f", "\u200b", kByteOrderMark})) {
    return "it is a no-break space or invisible, so retype the line";
  }
  return "put it in quotes, or after a #";
}

[[noreturn]] void refuse_unquoted(std::string_view text, size_t offset, const std::string& source_name) {
  std::string_view after = text.substr(offset);
  rule_program::take_character(after);
  const std::string_view character = text.substr(offset, text.size() - offset - after.size());
  refuse_at(text, offset, source_name,
            in_quotes(character) + " is not valid outside quotes; " + cure_for_unquoted(character));
}

// Keeps two things from toml++: long dotted keys, on which it recurses without a limit, and characters beyond
// ASCII outside strings and comments, on some of which it reaches code that it marks as unreachable.
void check_structure(std::string_view text, const std::string& source_name) {
  size_t brackets = 0;
  size_t key_parts = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\'') i = end_of_string(text, i);
    if (c == '#') i = std::min(text.find('\n', i), text.size()) - 1;
    if (static_cast<unsigned char>(c) >= 0x80) refuse_unquoted(text, i, source_name);
    if (c == '[' || c == '{') ++brackets;
    if ((c == ']' || c == '}') && brackets > 0) --brackets;
    if (c == '.') ++key_parts;
    if (c == '=' || c == ',' || c == '\n') key_parts = 1;
    if (brackets > kMaxNesting || key_parts > kMaxNesting) {
      refuse_at(text, i, source_name,
                "brackets or dotted keys nest more than " + std::to_string(kMaxNesting) +
                    " deep; Sea's files need no more than two, and patterns go in quotes");
    }
  }
}

std::string_view line_of(std::string_view text, size_t line) {
  for (; line > 1 && text.find('\n') != std::string_view::npos; --line) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::string plain_text(std::string_view text, const std::string& source_name) {
  while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.ends_with(kDosEndOfFile)) text.remove_suffix(kDosEndOfFile.size());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || text.find('\0') < 2) {
    refuse_at(text, 0, source_name, "the file is UTF-16 or UTF-32, or not text; save it as UTF-8");
  }
  return with_plain_newlines(text);
}

std::string prepare_source(std::string_view text, const std::string& source_name) {
  if (text.size() > kMaxPolicyBytes) {
    refuse_at(
        text, 0, source_name,
        "the file is larger than " + format_size(kMaxPolicyBytes) + "; check that it is the right one, or shorten it");
  }
  std::string prepared = plain_text(text, source_name);
  check_encoding(prepared, source_name);
  check_structure(prepared, source_name);
  return prepared;
}

std::string cure_for_syntax(std::string_view text, size_t line) {
  const std::string_view written = line_of(text, line);
  const auto holds = [&](std::string_view piece) { return written.find(piece) != std::string_view::npos; };
  if (holds("\\")) return "put a pattern with backslashes in 'single quotes'";
  if (holds("[rule]") && !holds("[[rule]]")) return "start each rule with [[rule]], in double brackets";
  if (holds("```")) return "remove this line, which came with text copied from Markdown";
  return "write one key = \"value\" a line, with text in quotes, each key once under its heading, and # before a "
         "comment";
}

}  // namespace sea::policy
