// Stands between what editors save and the TOML parser.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sea::policy {

inline constexpr size_t kMaxNesting = 8;  // of brackets, and of the parts of a dotted key

// `text` with plain newlines and no byte-order mark. Throws Refusal if it is UTF-16 or UTF-32.
std::string plain_text(std::string_view text, const std::string& source_name);

// `text` as UTF-8 with plain newlines and no byte-order mark. Throws Refusal if it is too large, in another
// encoding, or malformed in a way that the parser cannot safely be shown.
std::string prepare_source(std::string_view text, const std::string& source_name);

// The likeliest cure for a TOML syntax error on this line of prepared text.
std::string cure_for_syntax(std::string_view text, size_t line);

}  // namespace sea::policy
