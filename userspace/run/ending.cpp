#include "run/ending.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "run/job.h"
#include "run/tiers/left_files.h"
#include "support/files.h"
#include "support/log.h"
#include "support/processes.h"
#include "support/units.h"
#include "table/unserved.h"
#include "view/core_dumps.h"
#include "view/resolve/location.h"

namespace sea::run {
namespace {

namespace fs = std::filesystem;

std::string command_of(pid_t process) {
  constexpr size_t kLongest = 60;
  std::string command = read_file(proc_path(process, "/cmdline")).value_or("");
  if (command.ends_with('\0')) command.pop_back();
  std::replace_if(
      command.begin(), command.end(), [](char c) { return c == '\0' || c == '\n'; }, ' ');
  return printable(command.substr(0, kLongest)) + (command.size() > kLongest ? "..." : "");
}

std::string waiting_line(view::Table& table, const std::string& file) {
  const pid_t writer = leftover_writing(table, file);
  if (writer == 0) return "waiting for a background process to close " + printable(file);
  const std::string pid = std::to_string(writer);
  return "waiting for background process " + pid + " (" + command_of(writer) + ") to close " + printable(file) +
         "; end it with `kill " + pid + "`, or interrupt Sea twice to leave the rest to `sea recover`";
}

std::string progress_line(const mover::Mover& mover) {
  constexpr size_t kBarWidth = 20;
  const mover::Barrier::Progress& progress = mover.progress();
  if (progress.changes == 0) return "flushing archives and directories";
  const uint64_t bytes = std::min(mover.bytes_copied() - progress.copied_before, progress.bytes);
  // A file costs about as much in round trips as this many bytes do in transfer.
  constexpr uint64_t kBytesPerFile = 64 << 10;
  const size_t filled = kBarWidth * (bytes + progress.changes_done * kBytesPerFile) /
                        (progress.bytes + progress.changes * kBytesPerFile + 1);
  const std::string bar = log::is_terminal() ? "[" + std::string(filled, '#') +
                                                   std::string(kBarWidth - std::min(filled, kBarWidth), '.') + "] "
                                             : "";
  return "flushing " + bar + with_commas(progress.changes_done) + " of " + counted(progress.changes, "change") + ", " +
         format_size(bytes) + " of " + format_size(progress.bytes);
}

// Lives in the loop until the mover is destroyed, and so owns all that it touches.
struct Watch {
  std::optional<mover::Outcome> outcome;
  bool hung = false;
};

Task<> finish_and_tell(mover::Mover& mover, std::shared_ptr<Watch> watch) {
  watch->outcome = co_await mover.finish();
  co_return {};
}

Task<> show_progress(view::Table& table, mover::Mover& mover, Nanoseconds retry_timeout, std::shared_ptr<Watch> watch) {
  constexpr Nanoseconds kLook = 200 * kMillisecond;
  const Nanoseconds started = sys::now();
  Nanoseconds next_line = started + (log::is_terminal() ? kSecond : 3 * kSecond);
  for (const Nanoseconds first_line = next_line;;) {
    co_await mover.loop().sleep(kLook);
    watch->hung = std::min(mover.loop().stalled_for(), sys::now() - started) > retry_timeout;
    if (watch->outcome || watch->hung) co_return {};
    const bool waiting = !mover.waiting_for().empty();
    // The line about a writer is too long to redraw, so a terminal gets it as a log does.
    const bool redrawn = log::is_terminal() && !waiting;
    if (sys::now() < (redrawn ? first_line : next_line)) continue;
    waiting ? log::info(waiting_line(table, mover.waiting_for())) : log::progress(progress_line(mover));
    if (!redrawn) next_line = sys::now() + std::max(10 * kSecond, (sys::now() - started) / 4);
  }
}

std::error_code copy_stray(const fs::path& stray, const fs::path& target) {
  std::error_code error;
  struct stat status {};
  if (sys::stat(AT_FDCWD, stray.c_str(), status) == 0 && (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)))
    return {mknod(target.c_str(), status.st_mode, 0) == 0 || errno == EEXIST ? 0 : errno, std::generic_category()};
  fs::copy(stray, target,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks | fs::copy_options::overwrite_existing, error);
  const Fd copy{sys::open(AT_FDCWD, target.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  if (!error && copy && fsync(copy.get()) != 0 && errno != EINVAL) error = {errno, std::generic_category()};
  return error;
}

// Whatever bypasses libc, such as a core dump, can leave a file in the placeholder that is its working directory.
bool save_strays(view::Table& table) {
  const fs::path placeholders = std::string{table.directory()}.append(view::kPlaceholdersName);
  bool saved = true;
  for (const std::string& placeholder : list_directory(placeholders)) {
    PathText directory;
    for (const std::string& name : list_directory(placeholders / placeholder)) {
      if (!view::path_in_view(table, (placeholders / placeholder).string(), directory)) break;
      std::error_code error;
      fs::path target = fs::path{directory.view()} / name;
      if (fs::exists(fs::symlink_status(target, error))) target += ".sea-recovered";
      error = copy_stray(placeholders / placeholder / name, target);
      saved &= !error;
      // The job's last process has no parent in the job to notice its core dump.
      const Fd copy{sys::open(AT_FDCWD, target.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
      if (!error && view::is_core_dump(copy.get())) continue;
      log::warn(
          printable(target.string()) + " was made without the C library, so the job's other programs did not see it. " +
          (error ? "It could not be saved: " + error.message() : "It is saved. Name its program in SEA_STEP_ASIDE."));
    }
  }
  return saved;
}

void report_unserved(view::Table& table) {
  const std::optional<view::Unserved> unserved = view::find_unserved(table.directory());
  if (!unserved) return;
  view::Transaction{table}.edit_state().integrity.doubt();
  log::error(
      printable(unserved->program.view()) + " could not map Sea's table (" +
      std::generic_category().message(unserved->error) +
      "), so it missed the job's files, and what it wrote may be lost. Raise its `ulimit -v` and `ulimit -n`, or "
      "name it in SEA_STEP_ASIDE.");
}

}  // namespace

Verdict end_run(view::Table& table, mover::Mover& mover, Nanoseconds retry_timeout, const bool& abandoned) {
  const auto watch = std::make_shared<Watch>();
  mover.loop().spawn(finish_and_tell(mover, watch));
  mover.loop().spawn(show_progress(table, mover, retry_timeout, watch));
  mover.loop().run_until([&] { return watch->outcome || watch->hung || abandoned; });
  if (!watch->outcome) {
    log::error(watch->hung
                   ? "the base has not answered for " + format_duration(retry_timeout) + ": its mount seems to be hung"
                   : "the flush was interrupted");
    return Verdict::stuck;
  }
  report_unserved(table);
  if (watch->outcome->error) log::error(watch->outcome->error.message() + "; put that right before you recover");
  for (const std::string& path : watch->outcome->still_open)
    log::error(printable(path) +
               " is still being written; what it holds so far is saved. Recover the rest once its writer has ended");
  const bool saved = watch->outcome->complete() && save_strays(table) && retain_left_files(table, !mover.compromised());
  return saved ? Verdict::saved : Verdict::incomplete;
}

void prepare_to_move() {
  sigset_t signals;
  sigemptyset(&signals);
  // A lease that is broken raises SIGIO, and a file past the user's limit SIGXFSZ.
  for (const int signal : {SIGIO, SIGPIPE, SIGXFSZ}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  // Each small file passes through a buffer of its own, whose pages would otherwise be given back and faulted in again.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);  // above the chunks of a large file, which are reused too
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  umask(0);
  static_cast<void>(chdir("/") == 0);  // so that the base can be unmounted, or removed
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace sea::run
