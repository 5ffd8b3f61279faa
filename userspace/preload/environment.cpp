#include "preload/environment.h"

#include <alloca.h>
#include <unistd.h>

#include "preload/guest.h"

namespace sea::preload {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD";
constexpr std::string_view kAdded = "SEA_RUN_ADDED";

bool defines(const char* entry, std::string_view name) {
  return std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=';
}

bool lists(std::string_view list, std::string_view library) {
  while (!list.empty()) {
    const size_t end = std::min(list.find_first_of(": "), list.size());
    if (before(list, end) == library) return true;
    list = after(list, std::min(end + 1, list.size()));
  }
  return false;
}

char* join(char* out, std::initializer_list<std::string_view> parts) {
  char* end = out;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  *end = '\0';
  return out;
}

}  // namespace

const char* find_variable(char* const* environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (defines(*environment, name)) return *environment + name.size() + 1;
  }
  return nullptr;
}

long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use) {
  const view::Table& table = *current_run();
  const std::string_view library = table[table.settings().library];
  const char* others = find_variable(environment, kPreload);
  const std::string_view preloads = others != nullptr ? others : "";
  const char* run = find_variable(environment, view::kRunVariable);
  const view::TierPath name = table.name_for_children();
  const bool names_run = run != nullptr && name.view() == run;
  const bool names_library = lists(preloads, library);
  const bool other_run = run != nullptr && run[0] != '\0' && !names_run && table.directory() != run;
  if ((names_run && names_library) || other_run || table.state().phase == view::Phase::over) return use(environment);

  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  auto** copy = static_cast<char**>(alloca((count + 4) * sizeof(char*)));
  size_t used = 0;
  for (size_t index = 0; index < count; ++index) {
    const char* entry = environment[index];
    if (!defines(entry, kPreload) && !defines(entry, view::kRunVariable)) copy[used++] = environment[index];
  }
  // Last, so that other preload libraries see the job's own paths.
  auto* preload = static_cast<char*>(alloca(kPreload.size() + preloads.size() + library.size() + 3));
  copy[used++] = join(
      preload, {kPreload, "=", preloads, preloads.empty() || names_library ? "" : ":", names_library ? "" : library});
  std::array<char, view::kMaxTierPath + 80> run_entry;
  copy[used++] = join(run_entry.data(), {view::kRunVariable, "=", name.view()});
  std::array<char, kAdded.size() + 3> added;
  if (run == nullptr && !names_library) copy[used++] = join(added.data(), {kAdded, "=1"});
  copy[used] = nullptr;
  return use(copy);
}

void hide_added_variables() {
  if (find_variable(environ, kAdded) == nullptr) return;
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    char* last_separator = defines(*entry, kPreload) ? std::strrchr(*entry, ':') : nullptr;
    if (last_separator != nullptr) *last_separator = '\0';
    const bool ours = defines(*entry, kAdded) || defines(*entry, view::kRunVariable) ||
                      (defines(*entry, kPreload) && last_separator == nullptr);
    if (!ours) *kept++ = *entry;
  }
  while (*kept != nullptr) *kept++ = nullptr;
}

}  // namespace sea::preload
