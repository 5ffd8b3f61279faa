#include "uring_flusher/common/context.h"

#include "support/log.h"
#include "support/mounts.h"
#include "uring_flusher/common/lookups.h"

namespace sea::mover {

bool is_any_base_on(const view::Table& table, std::string_view file_system) {
  const std::vector<Mount> mounted = mounts();
  return std::ranges::any_of(base_directories(table), [&](const std::string& base) {
    const Mount* mount = mount_holding(mounted, base);
    return mount != nullptr && mount->type == file_system;
  });
}

view::Integrity Context::integrity() const {
  return table.read([&] { return table.state().integrity; });
}

void Context::report_wrong_result(const std::string& message) const {
  Transaction{table}.edit_state().integrity.doubt();
  log::error(message);
}

void Context::report_lost_files(const std::string& message) const {
  Transaction{table}.edit_state().integrity.lose_files();
  log::error(message);
}

void Context::warn_of_file(const std::string& message) {
  constexpr size_t kMostShown = 10;
  (++file_warnings <= kMostShown ? log::warn : log::debug)(message);
}

void Context::report_wipe() const {
  if (has_lost_files()) return;
  report_lost_files(
      "something removed this run's files from its tier (" + printable(table.directory()) +
      "). The tier was wiped: unflushed files are lost, and Sea will delete nothing from the base. Run "
      "the job again, with a --tier that nothing cleans: systemd's RemoveIPC empties /dev/shm when you log out.");
}

void Context::check_for_wipe() const {
  const std::string path = std::string{table.directory()}.append(view::kTableName);
  struct stat status {};
  if (sys::stat(AT_FDCWD, path.c_str(), status) == -ENOENT) report_wipe();
}

}  // namespace sea::mover
