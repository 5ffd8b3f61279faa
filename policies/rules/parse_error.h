// How a policy's parse errors are worded.
#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sea::policy {

// "cause; cure", from code that does not know the file and line.
class PatternError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// "FILE:LINE: message"
std::string located(const std::string& source_name, size_t line, const std::string& message);

// As printable(), but keeps backslashes: patterns are full of them, and the user must recognise theirs.
std::string readable(std::string_view text);

// The user's text in quotes, on one line, and cut if it is long.
std::string in_quotes(std::string_view text);

// Folds ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

// "did you mean "b"? (valid: a, b, c)"
std::string suggestion(std::string_view word, std::span<const std::string_view> valid);

}  // namespace sea::policy
