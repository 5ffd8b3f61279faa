#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sea {

// Any bytes as valid UTF-8 on one line. Control characters, backslashes and stray bytes become \xNN.
std::string printable(std::string_view bytes);

// Any bytes as one word for Bash, quoted only if they need it.
std::string shell_word(std::string_view bytes);

// "1,200"
std::string with_commas(uint64_t number);
// "1 file", "1,200 files"
std::string counted(uint64_t count, std::string_view singular, std::string_view plural = {});

}  // namespace sea
