#include "trace/in_run/run_tracer.h"

#include <poll.h>
#include <sys/wait.h>

#include <sys/signalfd.h>
#include <csignal>
#include <filesystem>
#include "launch/exit_status.h"
#include "support/log.h"
#include "support/units.h"
#include "trace/format/trace_file.h"
#include "trace/in_run/messages.h"
#include "trace/in_run/recorder_process.h"

namespace sea::trace {
namespace {

class RunTracer final : public JobObserver {
 public:
  RunTracer(const SessionSettings& settings, Nanoseconds patience) : output_{settings.output}, patience_{patience} {
    Fd theirs;
    const pid_t parent = connect_pair(socket_, theirs) ? fork() : -1;
    if (parent == 0 && fork() == 0) be_the_recorder(settings, theirs.get());
    if (parent == 0) _exit(0);
    if (parent < 0)
      throw Refusal{"cannot start the trace's recorder: " + std::generic_category().message(errno) +
                    "; check `ulimit -u` and `ulimit -n`"};
    theirs = Fd{};
    waitpid(parent, nullptr, 0);
    answer();
  }

  void prepare(std::string_view run_directory) override {
    say(socket_.get(), {std::string{run_directory}});
    mention_stand_in(answer().at(1));
  }

  void enter() override {
    say(socket_.get(), {std::to_string(getpid())});
    try {
      const Words variables = answer();
      set_variables({variables.begin() + 1, variables.end()});
    } catch (const Refusal& refusal) {
      log::error(refusal.what());
      _exit(kCannotStart);
    }
  }

  void note_end(int wait_status) override { say(socket_.get(), {std::to_string(wait_status)}); }

  int finish(int status) override {
    try {
      sigset_t interruptions;
      sigemptyset(&interruptions);
      for (const int signal : {SIGINT, SIGTERM}) sigaddset(&interruptions, signal);
      const Fd signals{signalfd(-1, &interruptions, SFD_CLOEXEC)};
      std::array<pollfd, 2> watched{{{socket_.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
      if (poll(watched.data(), watched.size(),
               static_cast<int>(std::min<Nanoseconds>(patience_ / kMillisecond, INT_MAX))) == 0)
        throw Refusal{"the trace was not written within " + format_duration(patience_) + ": a mount seems to be hung"};
      if (watched[0].revents == 0) throw Refusal{"interrupted while the trace was being written"};
      const Words totals = answer();
      if (holds_other_than_trace(whole_path_))
        throw Refusal{"the job or --stats has written over the trace; give it a file of its own"};
      mention(totals);
      return status;
    } catch (const Refusal& refusal) {
      log::error(refusal.what() + (". The trace in " + printable(output_)) +
                 " is incomplete; the job's files are not affected");
      return status != 0 ? status : kNotAllSaved;
    }
  }

 private:
  Words answer() {
    Words words = hear(socket_.get());
    if (words.empty()) throw Refusal{"the trace's recorder has died; check `ulimit -u` and the job's memory limit"};
    if (!words[0].empty()) throw Refusal{words[0]};
    return words;
  }

  void mention(const Words& totals) const {
    const auto number = [&](Total which) { return std::stoull(totals.at(which)); };
    mention_trace(output_, totals.at(kBackendName), number(kEvents), number(kLostEvents), number(kTraceBytes));
    if (number(kCallsAroundView) > 0)
      log::info(counted(number(kCallsAroundView), "call") + " on the base went around Sea's view, the first on " +
                printable(totals.at(kFirstAroundView)) + "; the report names them all");
  }

  std::string output_;
  std::string whole_path_ = std::filesystem::absolute(output_);  // the supervisor leaves its working directory
  Nanoseconds patience_;
  Fd socket_;
};

}  // namespace

std::unique_ptr<JobObserver> trace_run(const SessionSettings& settings, Nanoseconds patience) {
  return std::make_unique<RunTracer>(settings, patience);
}

}  // namespace sea::trace
