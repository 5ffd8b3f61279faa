#include "policies/original/lines.h"

#include <sstream>

#include "policies/rules/parse_error.h"
#include "policies/rules/source_text.h"
#include "support/error.h"

namespace sea::policy::original {

std::vector<Line> lines_of(const Source& source) {
  std::vector<Line> lines;
  std::istringstream stream{plain_text(source.text, source.name)};
  size_t number = 0;
  for (std::string line; std::getline(stream, line);) {
    ++number;
    if (line.find('\0') != std::string::npos)
      throw Refusal{located(source.name, number, "the line holds a zero byte; save the file as plain text")};
    if (!trimmed(line).empty()) lines.push_back({number, std::string{trimmed(line)}});
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  // Text from a web page has no-break spaces, and files that were joined have a byte-order mark inside.
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view blank : {" ", "\t", "\f", "\v", "\xc2\xa0", "\xef\xbb\xbf"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

}  // namespace sea::policy::original
