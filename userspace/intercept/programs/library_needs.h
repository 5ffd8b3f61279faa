// What an ELF file asks of the dynamic loader.
#pragma once

#include <algorithm>

#include "support/function_ref.h"
#include "support/path.h"

namespace sea::view {

// Calls `visit` on each item of a list that is not empty.
inline void for_each_item(std::string_view list, std::string_view separators,
                          FunctionRef<void(std::string_view)> visit) {
  while (!list.empty()) {
    const std::string_view item = before(list, std::min(list.find_first_of(separators), list.size()));
    if (!item.empty()) visit(item);
    list = after(list, std::min(item.size() + 1, list.size()));
  }
}

enum class LoaderNeed : uint8_t { library, search_path };
// Any other kind of file has none.
void for_each_need(int fd, FunctionRef<void(LoaderNeed, std::string_view)> visit);

// Whether the loader would look for a program's libraries relative to where its file is.
bool searches_from_origin(const char* path);

// Appends an item of such a list to `path`, with `origin` in the place of $ORIGIN unless that is empty.
PathText& expand_origin(std::string_view item, std::string_view origin, PathText& path);

}  // namespace sea::view
