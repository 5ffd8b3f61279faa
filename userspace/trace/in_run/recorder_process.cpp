#include "trace/in_run/recorder_process.h"

#include <csignal>
#include <filesystem>

#include "launch/node.h"
#include "trace/in_run/adviser.h"
#include "trace/in_run/job_paths.h"
#include "trace/in_run/messages.h"

namespace sea::trace {
namespace {

// No signal for the job may end it, and nobody who reads the job's output may have to wait for it.
void stand_apart(int socket, int trace) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  let_go_of_standard_streams();
  dup2(STDOUT_FILENO, STDERR_FILENO);
  close_all_but({socket, trace});
}

class RunRecorder {
 public:
  RunRecorder(const SessionSettings& settings, int socket)
      : settings_{settings}, socket_{socket}, writer_{settings.output} {}

  void run() {
    stand_apart(socket_, writer_.descriptor());
    say(socket_, {""});
    const std::string why_not_ebpf =
        choose_collector(settings_.backend, std::filesystem::path{preload_library()}.parent_path(), false,
                         [&](std::unique_ptr<Collector> chosen) { collector_ = std::move(chosen); });
    const Words directory = hear(socket_);
    if (directory.empty()) return;
    if (const int error = table_.attach(directory[0]))
      throw Refusal{IoError{-error, "trace the run in", directory[0]}.message() + "; check `ulimit -v`"};
    if (collector_->is_in_kernel()) table_.header().announces_calls = true;
    say(socket_, {"", why_not_ebpf});
    const Words job = hear(socket_);
    if (!job.empty()) follow(std::stoi(job[0]));
  }

 private:
  void follow(pid_t job) {
    Beginning beginning = beginning_of(settings_, *collector_);
    paths_.describe_run(beginning);
    collector_->follow_in_run(job, settings_.command);
    Words variables = collector_->variables();
    variables.insert(variables.begin(), "");
    say(socket_, variables);
    static_cast<void>(chdir("/") == 0);
    Recorder recorder{writer_, std::move(beginning), environment_entries()};
    const auto record = [&](Event event) {
      if (take(event)) recorder.record(std::move(event));
    };
    while (!await_events(*collector_, writer_, socket_, record)) continue;
    const Words ending = hear(socket_);
    const Nanoseconds ended = sys::now();
    if (!ending.empty()) collector_->note_end(std::stoi(ending[0]));
    collector_->finish(record);
    // If the run has been killed, the trace is cut short.
    if (!ending.empty()) recorder.record(Ending{ended, status_of(std::stoi(ending[0]))});
    if (const IoError error = writer_.close()) throw Refusal{error.message()};
    say(socket_, {"", collector_->name(), std::to_string(recorder.events()), std::to_string(recorder.lost_events()),
                  std::to_string(writer_.bytes_written()), std::to_string(calls_around_view_), first_around_view_});
  }

  bool take(Event& event) {
    if (!paths_.translate(event)) return false;
    if (collector_->is_in_kernel()) adviser_.hear(event);
    paths_.show_in_mount(event);
    const auto* open = std::get_if<Open>(&event);
    const auto* call = std::get_if<PathCall>(&event);
    const bool is_around_view =
        open != nullptr ? (open->flags & Open::around_view) != 0 : call != nullptr && call->around_view;
    if (is_around_view && calls_around_view_++ == 0) first_around_view_ = open != nullptr ? open->path : call->path;
    return true;
  }

  const SessionSettings& settings_;
  int socket_;
  TraceWriter writer_;
  std::unique_ptr<Collector> collector_;
  view::Table table_;
  JobPaths paths_{table_};
  Adviser adviser_{table_};
  uint64_t calls_around_view_ = 0;
  std::string first_around_view_;
};

}  // namespace

void be_the_recorder(const SessionSettings& settings, int socket) {
  try {
    RunRecorder recorder{settings, socket};
    recorder.run();
  } catch (const Refusal& refusal) {
    say(socket, {refusal.what()});
  }
  _exit(0);
}

}  // namespace sea::trace
