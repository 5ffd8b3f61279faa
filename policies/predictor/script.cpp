#include "policies/predictor/script.h"

#include <xxhash.h>

#include "support/path.h"

namespace sea::predictor {

std::vector<std::string_view> words_of(std::string_view text) {
  constexpr std::string_view kSpaces{" \t\r\n\0", 5};
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = text.find_first_not_of(kSpaces, start)) != std::string_view::npos;) {
    words.push_back(text.substr(start, text.find_first_of(kSpaces, start) - start));
    start += words.back().size();
  }
  return words;
}

std::string normalised(std::string_view script) {
  if (script.starts_with("\xef\xbb\xbf")) script.remove_prefix(3);
  std::string text;
  while (!script.empty()) {
    const std::string_view line = script.substr(0, script.find('\n'));
    script.remove_prefix(std::min(line.size() + 1, script.size()));
    const std::vector<std::string_view> words = words_of(line);
    if (words.empty() || words[0].starts_with('#')) continue;
    for (const std::string_view word : words) text.append(word) += ' ';
    text.back() = '\n';
  }
  return text;
}

std::string shape_of(std::string_view word) {
  std::string shape;
  for (const char c : word) {
    const bool is_digit = c >= '0' && c <= '9';
    if (!is_digit || !shape.ends_with('#')) shape += is_digit ? '#' : c;
  }
  return shape;
}

uint64_t fingerprint(std::string_view text, uint64_t seed) { return XXH64(text.data(), text.size(), seed); }

Task task_for(std::string_view script, const Model& model) {
  const std::string text = normalised(script);
  const std::string_view program = std::string_view{text}.substr(0, text.find_first_of(" \n"));
  return {fingerprint(text), fingerprint(shape_of(last_component(program))), model.sketch(text)};
}

}  // namespace sea::predictor
