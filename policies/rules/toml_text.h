// The way to toml++, for the files that read TOML.
#pragma once

// toml++ asserts on some malformed input, such as "[\n", that it otherwise goes on to report as an error.
// With NDEBUG it would assume the same conditions instead.
#undef NDEBUG
#define TOML_ASSERT(expression) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "policies/rules/parse_error.h"
#include "policies/rules/source_text.h"
#include "support/error.h"

namespace sea::policy {

inline size_t line_of(const toml::node& node) { return node.source().begin.line; }

// For what prepare_source() has given. Throws Refusal.
inline toml::table parse_toml(const std::string& text, const std::string& source_name) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const size_t line = std::max<size_t>(error.source().begin.line, 1);
    throw Refusal{located(source_name, line,
                          "not valid TOML: " + readable(error.description()) + "; " + cure_for_syntax(text, line))};
  }
}

}  // namespace sea::policy
