#include "intercept/common/variables.h"

#include <alloca.h>
#include <unistd.h>

#include <algorithm>

#include "support/path.h"

namespace sea::preload {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD";

bool defines(const char* entry, std::string_view name) {
  return std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=';
}

std::string_view take_library(std::string_view& list) {
  const auto* end = std::find_if(list.begin(), list.end(), [](char c) { return c == ':' || c == ' '; });
  const std::string_view library = before(list, end - list.begin());
  list = after(list, std::min(library.size() + 1, list.size()));
  return library;
}

bool lists(std::string_view list, std::string_view library) {
  while (!list.empty()) {
    // By name alone, since there is a build for each of several glibcs.
    if (last_component(take_library(list)) == last_component(library)) return true;
  }
  return false;
}

// Copies `list` to `out`, which is as long, unless it has nothing to leave out.
std::string_view without_library(std::string_view list, std::string_view name, char* out) {
  char* end = out;
  bool found = false;
  for (std::string_view rest = list; !rest.empty() && !name.empty();) {
    const std::string_view library = take_library(rest);
    if (last_component(library) == name) {
      found = true;
      continue;
    }
    if (end != out) *end++ = ':';
    end = std::copy(library.begin(), library.end(), end);
  }
  return found ? std::string_view{out, end} : list;
}

char* join(char* out, std::initializer_list<std::string_view> parts) {
  char* end = out;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  *end = '\0';
  return out;
}

// False if no other library is left in the entry.
bool drop_library(char* entry, bool first) {
  char* list = entry + kPreload.size() + 1;
  char* separator = first ? std::strchr(list, ':') : std::strrchr(list, ':');
  if (separator == nullptr) return false;
  if (first) {
    std::copy(separator + 1, separator + std::strlen(separator) + 1, list);
  } else {
    *separator = '\0';
  }
  return true;
}

}  // namespace

const char* find_variable(char* const* environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (defines(*environment, name)) return *environment + name.size() + 1;
  }
  return nullptr;
}

long with_variables(const Variables& variables, std::string_view value, std::string_view library,
                    char* const* environment, FunctionRef<long(char* const*)> use) {
  const char* others = find_variable(environment, kPreload);
  const std::string_view listed = others != nullptr ? others : "";
  auto* const kept = static_cast<char*>(alloca(listed.size() + 1));
  const std::string_view preloads = without_library(listed, variables.superseded_library, kept);
  const char* given = find_variable(environment, variables.name);
  const bool names_library = library.empty() || lists(preloads, library);
  if (names_library && preloads.size() == listed.size() && given != nullptr && value == given) return use(environment);

  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  auto** copy = static_cast<char**>(alloca((count + 4) * sizeof(char*)));
  size_t used = 0;
  for (size_t index = 0; index < count; ++index) {
    const char* entry = environment[index];
    if (!defines(entry, kPreload) && !defines(entry, variables.name)) copy[used++] = environment[index];
  }
  const std::string_view added = names_library ? "" : library;
  const bool first = variables.library_comes_first;
  auto* preload = static_cast<char*>(alloca(kPreload.size() + preloads.size() + library.size() + 3));
  if (others != nullptr || !library.empty())
    copy[used++] = join(preload, {kPreload, "=", first ? added : preloads, preloads.empty() || names_library ? "" : ":",
                                  first ? preloads : added});
  auto* definition = static_cast<char*>(alloca(variables.name.size() + value.size() + 2));
  copy[used++] = join(definition, {variables.name, "=", value});
  auto* marker = static_cast<char*>(alloca(variables.marker.size() + 3));
  if (given == nullptr && (library.empty() ? others == nullptr : !names_library))
    copy[used++] = join(marker, {variables.marker, "=1"});
  copy[used] = nullptr;
  return use(copy);
}

void hide_variables(const Variables& variables) {
  if (find_variable(environ, variables.marker) == nullptr) return;
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const bool ours = defines(*entry, variables.marker) || defines(*entry, variables.name) ||
                      (defines(*entry, kPreload) && !drop_library(*entry, variables.library_comes_first));
    if (!ours) *kept++ = *entry;
  }
  while (*kept != nullptr) *kept++ = nullptr;
}

char* take_variable(std::string_view name) {
  char* value = const_cast<char*>(find_variable(environ, name));
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!defines(*entry, name)) *kept++ = *entry;
  }
  *kept = nullptr;
  return value;
}

bool is_preloading(std::string_view name) {
  const char* list = find_variable(environ, kPreload);
  return list != nullptr && lists(list, name);
}

void stop_preloading(std::string_view name) {
  char* list = const_cast<char*>(find_variable(environ, kPreload));
  if (list == nullptr) return;
  const std::string_view others = without_library(list, name, static_cast<char*>(alloca(std::strlen(list) + 1)));
  join(list, {others});
  if (others.empty()) take_variable(kPreload);
}

void with_environ(char* const* environment, FunctionRef<void()> start_shell) {
  // Only a process that has lost the variables sees this change, and only for the call.
  char** const own = environ;
  if (environment != own) environ = const_cast<char**>(environment);
  start_shell();
  if (environ == environment) environ = own;
}

}  // namespace sea::preload
