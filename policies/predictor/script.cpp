#include "policies/predictor/script.h"

#include <xxhash.h>

#include "support/path.h"

namespace sea::predictor {
namespace {

constexpr std::string_view kArgumentMark = "= ";

}  // namespace

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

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
    const std::vector<std::string_view> words = words_of(take_line(script));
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

std::string argument_line(std::string_view argument) { return std::string{kArgumentMark}.append(argument) += '\n'; }

std::vector<std::string_view> arguments_in(std::string_view text) {
  std::vector<std::string_view> arguments;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.starts_with(kArgumentMark)) arguments.push_back(line.substr(kArgumentMark.size()));
  }
  return arguments;
}

uint64_t fingerprint(std::string_view text, uint64_t seed) { return XXH64(text.data(), text.size(), seed); }

Task task_for(std::string_view script, const Model& model) {
  const std::string text = normalised(script);
  const std::string_view program = std::string_view{text}.substr(0, text.find_first_of(" \n"));
  return {fingerprint(text), fingerprint(shape_of(last_component(program))), model.sketch(text)};
}

}  // namespace sea::predictor
