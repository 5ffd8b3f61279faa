#include "run/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "launch/exit_status.h"
#include "launch/signal_sentinel.h"
#include "launch/signals.h"
#include "run/cluster/scheduler.h"
#include "run/job.h"
#include "run/recovery/table_health.h"
#include "run/tiers/left_files.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/processes.h"
#include "table/tier_directories.h"

namespace sea::run {
namespace {

constexpr int kMostMovers = 5;
constexpr int kLockCheckMilliseconds = 2000;

class Supervisor {
 public:
  Supervisor(view::Table& table, const MoverSettings& settings, StepMembers members, PeerProcess peers,
             JobObserver& observer)
      : table_{table},
        settings_{settings},
        members_{std::move(members)},
        peers_{std::move(peers)},
        observer_{observer} {}

  void start(const std::vector<std::string>& command, const Inheritance& inheritance) {
    const sigset_t signals = handled_signals();
    signals_ = Fd{signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!signals_ || !start_mover())
      throw Refusal{"cannot start the mover: " + std::generic_category().message(errno) +
                    "; check `ulimit -u` and `ulimit -n`"};
    if (!members_) observer_.prepare(table_.directory());
    started_ = sys::now();
    if (!members_) job_ = fork();
    if (!members_ && job_ == 0) become_job_in_run(command, table_, inheritance, observer_);
    if (job_ < 0)
      throw Refusal{"cannot start the job: " + std::generic_category().message(errno) + "; check `ulimit -u`"};
    sigpending(&older_than_job_);
    let_go_of_standard_streams();
    static_cast<void>(chdir("/") == 0);
  }

  void attach_peer_process() { peers_.attach(table_); }

  // For a job that could not start. The mover would otherwise report that its files had been wiped.
  void stop_mover() const {
    if (mover_ > 0 && kill(mover_, SIGKILL) == 0) waitpid(mover_, nullptr, 0);
  }

  int wait() {
    while (!exit_status_) {
      std::vector<pollfd> watched{
          {signals_.get(), POLLIN, 0}, {channel_.get(), POLLIN, 0}, {peers_.descriptor(), POLLIN, 0}};
      for (const int fd : members_.descriptors()) watched.push_back({fd, POLLIN, 0});
      poll(watched.data(), watched.size(), kLockCheckMilliseconds);
      name_stopped_lock_holder();
      for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) == sizeof signal;) {
        signal.ssi_signo == SIGCHLD ? reap() : pass_on(signal);
      }
      hear_members();
      if (watched[2].revents != 0) hear_peer_process();
      if (watched[1].revents != 0) hear_mover();
      if (!channel_ && finish_ && !exit_status_) give_up();
    }
    peers_.leave(all_saved_ && !is_handing_over_);
    members_.tell_last(all_saved_);
    const int status = members_ ? *exit_status_ : observer_.finish(*exit_status_);
    die_if_interrupted(job_signal_, sent_to_group_);
    return status;
  }

 private:
  bool start_mover() {
    Fd theirs;
    Fd for_sentinel;
    if (!connect_pair(sentinel_, for_sentinel) || !connect_pair(channel_, theirs)) return false;
    mover_ = fork();
    if (mover_ == 0) {
      let_go_of_standard_streams();
      close_all_but({theirs.get(), for_sentinel.get()});
      be_the_mover(table_, settings_, std::move(theirs), std::move(for_sentinel));
    }
    theirs = Fd{};
    ++movers_;
    Reply ready{};
    if (mover_ > 0 && recv(channel_.get(), &ready, sizeof ready, 0) == sizeof ready) return true;
    channel_ = Fd{};
    return false;
  }

  void order(const Order& order) const { send(channel_.get(), &order, sizeof order, MSG_NOSIGNAL); }

  void drain() {
    draining_ = true;
    order({Order::drain});
  }

  // The supervisor takes no lock, so it is the one that can still speak.
  void name_stopped_lock_holder() {
    const std::string message = describe_stopped_lock_holder(table_);
    if (message != stopped_holder_) stopped_since_ = sys::now();
    stopped_holder_ = message;
    if (message.empty() || sys::now() - stopped_since_ < kSecond) return;
    stopped_since_ = INT64_MAX;
    log::warn(message);
  }

  void reap() {
    int status = 0;
    rusage usage{};
    for (pid_t child = 0; (child = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
      if (child == mover_) mover_status_ = status_of(status);
      if (child != job_) continue;
      observer_.note_end(status);
      if (WIFSIGNALED(status)) note_job_killed(WTERMSIG(status));
      finish_ = Order{Order::finish, status_of(status), sys::now() - started_, int64_t{usage.ru_maxrss} << 10};
      begin_ending();
    }
  }

  void hear_members() {
    if (members_.hear(table_)) drain();
    if (finish_ || !members_.worst_status()) return;
    finish_ = Order{Order::finish, members_.worst_status().value_or(0), sys::now() - started_};
    begin_ending();
  }

  // The mover discards the scratch files, so the other nodes get them first.
  void begin_ending() {
    is_handing_over_ = static_cast<bool>(peers_);
    is_handing_over_ ? peers_.hand_over() : order(*finish_);
  }

  void hear_peer_process() {
    peers_.hear();
    if (std::exchange(is_handing_over_, false)) order(*finish_);
  }

  void note_job_killed(int signal) {
    job_signal_ = signal;
    const bool routine = signal == SIGINT || signal == SIGPIPE;
    (routine ? log::info : log::warn)("the job was killed by " + signal_name(signal));
  }

  void pass_on(const signalfd_siginfo& information) {
    const int signal = static_cast<int>(information.ssi_signo);
    if (static_cast<pid_t>(information.ssi_pid) == getpid()) return;  // SIGPIPE, from our own message
    if (warns_of_kill(signal)) drain();
    const bool to_group = went_to_group(sentinel_.get(), information);
    if (to_group) sent_to_group_.insert(signal);
    const bool came_early = sigismember(&older_than_job_, signal) == 1;
    sigdelset(&older_than_job_, signal);
    const auto deliver = [&](pid_t process) {
      if (!to_group || came_early || getpgid(process) != getpgrp()) kill(process, signal);
    };
    if (!finish_ && members_) return;  // each passes on its own
    if (!finish_) return deliver(job_);
    // The flush may be waiting for what the job left running.
    for (const pid_t orphan : children_of(getpid())) {
      if (orphan != mover_) deliver(orphan);
    }
    if (signal != SIGINT) return;
    if (interrupted_ && std::exchange(is_handing_over_, false)) order(*finish_);
    if (std::exchange(interrupted_, true)) return order({Order::abandon});
    log::warn("the job's files are still being flushed; interrupt again to leave the rest to `sea recover`");
  }

  void hear_mover() {
    Reply reply{};
    if (recv(channel_.get(), &reply, sizeof reply, 0) == sizeof reply) {
      int status = 0;
      if (!reply.stuck && !mover_status_ && waitpid(mover_, &status, 0) == mover_) mover_status_ = status_of(status);
      // Only a sanitizer makes it exit with a status of its own once it has replied.
      const bool faulted = !reply.stuck && mover_status_.value_or(0) != 0 && *mover_status_ < kKilledBy;
      all_saved_ = reply.all_saved && !faulted;
      exit_status_ = faulted && reply.exit_status == 0 ? kNotAllSaved : reply.exit_status;
      return;
    }
    channel_ = Fd{};
    mover_status_.reset();
    log::warn("Sea's mover has died" + std::string{movers_ < kMostMovers ? "; starting another" : ""});
    if (movers_ >= kMostMovers || !start_mover()) return;
    if (draining_) order({Order::drain});
    if (finish_ && !is_handing_over_) order(*finish_);
  }

  void give_up() {
    log::error("the job's files are not all on the base. Run on this node: " + recover_command(table_.directory()));
    exit_status_ = finish_->job_status != 0 ? finish_->job_status : kNotAllSaved;
  }

  view::Table& table_;
  const MoverSettings& settings_;
  StepMembers members_;
  PeerProcess peers_;
  JobObserver& observer_;  // of a job that is this process's child
  Fd signals_;
  Fd channel_;
  Fd sentinel_;
  sigset_t older_than_job_{};
  std::set<int> sent_to_group_;
  pid_t job_ = 0;
  int job_signal_ = 0;
  pid_t mover_ = 0;
  int movers_ = 0;
  Nanoseconds started_ = 0;
  std::string stopped_holder_;
  Nanoseconds stopped_since_ = 0;
  bool is_handing_over_ = false;
  bool draining_ = false;
  bool interrupted_ = false;
  bool all_saved_ = false;
  std::optional<Order> finish_;
  std::optional<int> mover_status_;
  std::optional<int> exit_status_;
};

}  // namespace

int supervise(const RunDescription& description, MoverSettings settings, const std::vector<std::string>& command,
              StepMembers members, PeerProcess peers, JobObserver& observer) {
  const Inheritance inheritance = take_over_signals();

  view::Table table;
  const Fd lock = create_run(description, table);
  // So that the job can still find the table if someone removes it from the tier.
  const auto keep = [&](std::string_view name) {
    return Fd{sys::open(AT_FDCWD, std::string{table.directory()}.append(name).c_str(), O_PATH | O_CLOEXEC)};
  };
  const std::array<Fd, 2> kept{keep(view::kTableName), keep(view::kJournalName)};
  table.header().settings.descriptors = {kept[0].get(), kept[1].get()};
  Supervisor supervisor{table, settings, std::move(members), std::move(peers), observer};
  try {
    supervisor.attach_peer_process();
    settings.inherited = note_inherited_files(table);
    if (description.has_leave_rule) adopt_left_files(table);
    supervisor.start(command, inheritance);
  } catch (const Refusal&) {
    supervisor.stop_mover();
    remove_run(view::tier_directories(table));
    throw;
  }
  return supervisor.wait();
}

}  // namespace sea::run
