// A file of settings, parsed into plain data. What the values mean is for whoever uses them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace sea::policy {

struct FileSetting {
  std::string key;                  // one of `keys`; that of a table's member has a dot
  std::vector<std::string> values;  // with variables replaced, and without those that name one which is not set
  bool is_list = false;
  size_t line = 0;
  std::vector<std::string> unset_variables;
};

// Throws Refusal: "FILE:LINE: cause; cure".
std::vector<FileSetting> parse_settings(std::string_view text, const std::string& source_name,
                                        std::span<const std::string_view> keys,
                                        const std::map<std::string, std::string>& environment);

}  // namespace sea::policy
