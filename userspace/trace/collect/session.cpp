#include "trace/collect/session.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "launch/cores.h"
#include "launch/exit_status.h"
#include "launch/job.h"
#include "launch/node.h"
#include "launch/signal_sentinel.h"
#include "launch/signals.h"
#include "support/log.h"
#include "support/processes.h"
#include "support/units.h"

namespace sea::trace {
namespace {

namespace fs = std::filesystem;

constexpr int kDrainEveryMilliseconds = 10;

// A child that starts the command when it is told to, and otherwise ends with nothing run.
class WaitingJob {
 public:
  WaitingJob(Collector& collector, const std::vector<std::string>& command, const Inheritance& inheritance) {
    Fd theirs;
    if (connect_pair(go_, theirs)) process_ = fork();
    if (process_ < 0)
      throw Refusal{"cannot start the job: " + std::generic_category().message(errno) + "; check `ulimit -u`"};
    if (process_ > 0) return;
    go_ = Fd{};
    char word = 0;
    if (read(theirs.get(), &word, 1) != 1) _exit(kCannotStart);
    set_variables(collector.variables());
    become_job(
        command, &inheritance,
        [&](const char* path, char* const* arguments) { return collector.execute(path, arguments); },
        [](const std::string& path) { return access(path.c_str(), F_OK) == 0; });
  }
  WaitingJob(const WaitingJob&) = delete;
  WaitingJob& operator=(const WaitingJob&) = delete;
  ~WaitingJob() {
    if (!go_) return;
    go_ = Fd{};
    waitpid(process_, nullptr, 0);
  }

  [[nodiscard]] pid_t process() const { return process_; }
  void start() {
    send(go_.get(), "", 1, MSG_NOSIGNAL);
    go_ = Fd{};
  }

 private:
  Fd go_;
  pid_t process_ = -1;
};

class Session {
 public:
  explicit Session(const SessionSettings& settings)
      : settings_{settings}, helpers_{fs::path{preload_library()}.parent_path()}, writer_{settings.output} {}

  int run() {
    inheritance_ = take_over_signals();
    const sigset_t handled = handled_signals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signals_ = Fd{signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)};
    mention_stand_in(choose_collector(settings_.backend, helpers_, settings_.traps,
                                      [&](std::unique_ptr<Collector> chosen) { follow_with(std::move(chosen)); }));
    Fd for_sentinel;
    connect_pair(sentinel_, for_sentinel);
    std::optional<SignalSentinel> sentinel{std::in_place, (helpers_ / kSentinelName).c_str(), for_sentinel.get()};
    for_sentinel = Fd{};
    Recorder recorder{writer_, beginning_of(settings_, *collector_), environment_entries()};
    for (const pid_t child : children_of(getpid())) {
      if (child != job_->process()) own_children_.insert(child);
    }
    job_->start();
    let_go_of_standard_streams();
    const int wait_status = record_until_job_ends(recorder);
    const int status = finish(recorder, status_of(wait_status));
    sentinel.reset();
    if (WIFSIGNALED(wait_status)) die_if_interrupted(WTERMSIG(wait_status), sent_to_group_);
    return status;
  }

 private:
  void follow_with(std::unique_ptr<Collector> collector) {
    job_.reset();
    collector_ = std::move(collector);
    job_.emplace(*collector_, settings_.command, inheritance_);
    collector_->follow(job_->process());
  }

  void pass_on(const signalfd_siginfo& information) {
    const int signal = static_cast<int>(information.ssi_signo);
    if (signal == SIGCHLD || static_cast<pid_t>(information.ssi_pid) == getpid()) return;
    const bool to_group = went_to_group(sentinel_.get(), information);
    if (to_group) sent_to_group_.insert(signal);
    if (!to_group || getpgid(job_->process()) != getpgrp()) kill(job_->process(), signal);
  }

  int record_until_job_ends(Recorder& recorder) {
    const auto record = [&](Event event) { recorder.record(std::move(event)); };
    for (;;) {
      if (!await_events(*collector_, writer_, signals_.get(), record)) continue;
      for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) == sizeof signal;) pass_on(signal);
      for (const pid_t orphan : children_of(getpid())) {
        if (!own_children_.contains(orphan) && orphan != job_->process()) waitpid(orphan, nullptr, WNOHANG);
      }
      if (int status = 0; waitpid(job_->process(), &status, WNOHANG) > 0) return status;
    }
  }

  int finish(Recorder& recorder, int job_status) {
    const Nanoseconds ended = sys::now();
    collector_->finish([&](Event event) { recorder.record(std::move(event)); });
    recorder.record(Ending{ended, job_status});
    if (const IoError error = writer_.close()) {
      log::error(error.message() + "; the trace is incomplete, so name another place with -o and trace the job again");
      return job_status != 0 ? job_status : kNotAllSaved;
    }
    const std::vector<pid_t> children = children_of(getpid());
    const auto left = std::count_if(children.begin(), children.end(),
                                    [&](pid_t child) { return !own_children_.contains(child) && is_running(child); });
    if (left > 0)
      log::warn("the command left " + counted(left, "process", "processes") +
                " running, and the trace ends here; end the script with `wait` to include the rest");
    mention_trace(settings_.output, collector_->name(), recorder.events(), recorder.lost_events(),
                  writer_.bytes_written());
    return job_status;
  }

  const SessionSettings& settings_;
  fs::path helpers_;
  TraceWriter writer_;
  Inheritance inheritance_{};
  Fd signals_;
  Fd sentinel_;
  std::set<int> sent_to_group_;
  std::set<pid_t> own_children_;  // that are no part of the job
  std::unique_ptr<Collector> collector_;
  std::optional<WaitingJob> job_;
};

}  // namespace

int trace_job(const SessionSettings& settings) { return Session{settings}.run(); }

Beginning beginning_of(const SessionSettings& settings, const Collector& collector) {
  std::error_code ignored;
  Beginning beginning{0,
                      time(nullptr),
                      collector.name(),
                      settings.command,
                      fs::current_path(ignored),
                      settings.bases,
                      allotted_cores()};
  for (const std::string& base : settings.bases) {
    if (const auto found = file_system_at(base))
      beginning.storage.push_back({base, found->type, found->medium == Medium::network});
  }
  for (const std::string& mount : network_mounts()) beginning.storage.push_back({mount, "", true});
  beginning.time = sys::now();
  return beginning;
}

std::vector<std::string> environment_entries() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

bool await_events(Collector& collector, TraceWriter& writer, int other, Sink record) {
  const int events = collector.descriptor();
  std::array<pollfd, 2> watched{{{other, POLLIN, 0}, {events, POLLIN, 0}}};
  poll(watched.data(), watched.size(), events < 0 ? kDrainEveryMilliseconds : 20 * kDrainEveryMilliseconds);
  collector.drain(record);
  writer.flush_if_due();
  return watched[0].revents != 0;
}

void mention_trace(const std::string& path, const std::string& backend, uint64_t events, uint64_t lost,
                   uint64_t bytes) {
  if (lost > 0)
    log::warn(counted(lost, "event") + " came too fast to be recorded, so the report's figures will be too low");
  log::info("traced " + counted(events, "event") + " with " + backend + " (" + format_size(bytes) + ")" +
            (path == "/dev/null" ? "" : "; next: sea report " + shell_word(path)));
}

}  // namespace sea::trace
