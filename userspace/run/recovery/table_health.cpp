#include "run/recovery/table_health.h"

#include <sys/resource.h>

#include "support/deadline.h"
#include "support/files.h"
#include "support/open_files.h"
#include "support/processes.h"
#include "support/text.h"
#include "table/invariants.h"
#include "table/walk.h"
#include "uring_flusher/common/writer_probe.h"

namespace sea::run {
namespace {

// Crashes if a record is damaged, and otherwise says whether all are there.
bool check_table(const std::string& directory) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  view::Table table;
  if (table.attach(directory) != 0 || !describe_stopped_lock_holder(table).empty()) return false;
  view::enable_checks();
  view::Transaction tx{table};
  const uint32_t serial = table.header().last_serial;
  const size_t expected = table.state().entries + table.settings().root_count;
  size_t count = 0;
  view::walk(tx, {}, [&](view::Ref<view::Entry> entry) {
    ++count;
    view::check_invariants(table, entry);
    if (tx[entry].local) view::check_invariants(table, tx[entry].local);
    if (tx[entry].directory) view::check_invariants(table, tx[entry].directory);
  });
  // The count says nothing if the job was at work during the walk.
  const bool has_changed =
      table.header().last_serial != serial || table.state().entries + table.settings().root_count != expected;
  return table.settings().root_count > 0 && (count == expected || has_changed);
}

}  // namespace

bool has_sound_table(const std::string& directory) {
  constexpr off_t kBytesASecond = 20 << 20;  // far less than any node checks
  struct stat status {};
  sys::stat(AT_FDCWD, std::string{directory}.append(view::kTableName).c_str(), status);
  const Nanoseconds limit = (3 + status.st_size / kBytesASecond) * kSecond;
  return run_within(limit, [&] { return std::string{check_table(directory) ? "sound" : ""}; }) == "sound";
}

std::string find_user_of_table(const std::string& directory) {
  for (const auto& [file, holders] : find_holders({directory}, true)) {
    if (!holders.empty()) return "process " + std::to_string(holders[0].process);
  }
  // One that is between two programs has not mapped it yet.
  const std::string setting = std::string{view::kRunVariable}.append("=").append(directory) + '\0';
  for (const pid_t process : own_processes()) {
    if (read_file(proc_path(process, "/environ")).value_or("").find(setting) != std::string::npos)
      return "process " + std::to_string(process);
  }
  // The kernel refuses a lease while anyone has the file mapped, even in another name space.
  const Fd table{sys::open(AT_FDCWD, std::string{directory}.append(view::kTableName).c_str(), O_RDONLY | O_CLOEXEC)};
  return table && mover::take_lease(table.get(), F_WRLCK) == mover::Lease::refused
             ? "a process that is hidden from this one"
             : "";
}

std::string describe_stopped_lock_holder(const view::Table& table) {
  const pid_t thread = table.header().lock.holder();
  const std::optional<TaskStatus> status = thread != 0 ? read_task_status(proc_path(thread)) : std::nullopt;
  if (!status || (status->state != 'T' && status->state != 't') || table.header().lock.holder() != thread) return {};
  const std::string text = read_file(proc_path(thread, "/status")).value_or("");
  std::string_view rest = std::string_view{text}.substr(std::min(text.find("\nTgid:\t"), text.size()));
  rest.remove_prefix(std::min(rest.find('\t') + 1, rest.size()));
  const std::string process = std::to_string(take_number(rest));
  return "process " + process + " (" + printable(status->name) +
         ") was stopped in the middle of a change to the run's table, so the rest of the run waits for it. Let it go "
         "on with "
         "`kill -CONT " +
         process + "`, or end it";
}

}  // namespace sea::run
