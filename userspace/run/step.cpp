#include "run/step.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <span>

#include "launch/exit_status.h"
#include "launch/signal_sentinel.h"
#include "launch/signals.h"
#include "run/cluster/scheduler.h"
#include "run/job.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "view/clients.h"

namespace sea::run {
namespace {

// A task says this, or its job's status. It hears a Farewell.
constexpr int kAboutToBeKilled = -1;
enum class Farewell : uint8_t { others_remain, all_saved, not_all_saved };

void say(int socket, auto message) { send(socket, &message, sizeof message, MSG_NOSIGNAL); }

// Anyone can take a name in the abstract space, so each side checks who the other is.
pid_t own_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() ? peer.pid : 0;
}

// How the socket of each run of a step is named on this node, up to the part that tells the runs apart.
std::string step_prefix(const JobStep& step) {
  return "sea-" + std::to_string(geteuid()) + '-' + std::to_string(hash_bytes(step.name, 0)) + '-';
}

std::string socket_name(const JobStep& step, const RunDescription& description) {
  std::string key = step.launcher + '\0' + description.mount;
  for (const std::string& base : description.bases) key.append(1, '\0').append(base);
  for (const std::string& stable : description.stable_directories) key.append(2, '\0').append(stable);
  for (const TierChoice& tier : description.tiers) key.append(1, '\0').append(tier.path);
  key.append(reinterpret_cast<const char*>(description.rules.data()), description.rules.size() * sizeof(RuleWord));
  return step_prefix(step) + std::to_string(hash_bytes(key, 0));
}

using SocketCall = int(int, const sockaddr*, socklen_t);

// Binds or connects a new socket. Gives none on failure.
Fd socket_at(const std::string& name, SocketCall call, int flags = 0) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd made{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0)};
  if (call(made.get(), reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(size)) != 0) return Fd{};
  return made;
}

// A supervisor greets each task with its run's directory. Empty if the run has ended instead.
std::string hear_directory(int supervisor) {
  std::string directory(PATH_MAX, '\0');
  directory.resize(std::max<ssize_t>(recv(supervisor, directory.data(), directory.size(), 0), 0));
  return directory;
}

std::set<std::string> sockets_of(const JobStep& step) {
  std::set<std::string> names;
  const std::string listed = read_file("/proc/net/unix").value_or("");
  const std::string start = " @" + step_prefix(step);
  for (size_t at = listed.find(start); at != std::string::npos; at = listed.find(start, at + 1))
    names.insert(listed.substr(at + 2, listed.find('\n', at) - at - 2));
  return names;
}

bool shares_a_base(const view::Table& table, const std::vector<std::string>& bases) {
  for (const view::Base& theirs : std::span{table.settings().bases}.first(table.settings().base_count)) {
    for (const std::string& ours : bases) {
      if (is_within(ours, table[theirs.path]) || is_within(table[theirs.path], ours)) return true;
    }
  }
  return false;
}

// The flush moves what the run's tasks have written so far, open files included, to where the other tasks will look.
// A file that slips in between is found out when it is published.
void treat_as_among_nodes(view::Table& table) {
  std::atomic_ref{table.header().settings.spans_nodes} = true;
  const int error = view::ask(table, view::RequestType::flush);
  if (error != 0 && table.state().phase != view::Phase::over)
    log::warn("the files of this node's other tasks are not all on the base: " +
              std::generic_category().message(-error));
}

// Tasks of one step can end up in several runs on a node, as when a wrapper gives each a tier of its own. Those runs
// are no closer than two nodes. Each has its socket before it looks for the others, so one of any two finds the other.
// True if there is such a run on the same files.
bool alert_other_runs(const JobStep& step, const RunDescription& description, const std::string& own_socket) {
  bool found = false;
  for (const std::string& name : sockets_of(step)) {
    const Fd supervisor = name != own_socket ? socket_at(name, connect) : Fd{};
    if (!supervisor) continue;
    // One whose tasks have all ended greets nobody, and may be flushing for a long time.
    constexpr int kPatienceInMilliseconds = 2000;
    pollfd greeting{supervisor.get(), POLLIN, 0};
    const bool can_join = own_peer(supervisor.get()) != 0 && poll(&greeting, 1, kPatienceInMilliseconds) != 0;
    const std::string directory = can_join ? hear_directory(supervisor.get()) : "";
    if (can_join && directory.empty()) continue;
    view::Table table;
    const bool is_attached = can_join && table.attach(directory) == 0;
    const bool overlaps = !is_attached || shares_a_base(table, description.bases);
    found |= overlaps;
    if (is_attached && overlaps) treat_as_among_nodes(table);
    if (is_attached) table.detach();
    if (!can_join) continue;
    // The supervisor takes this for a task that has succeeded.
    say(supervisor.get(), 0);
    Farewell farewell{};
    recv(supervisor.get(), &farewell, sizeof farewell, 0);
  }
  return found;
}

// Gives its wait status.
int wait_for_job(pid_t job, int sentinel, int supervisor) {
  const sigset_t signals = handled_signals();
  const Fd arrivals{signalfd(-1, &signals, SFD_CLOEXEC)};
  int status = 0;
  for (signalfd_siginfo signal{}; waitpid(job, &status, arrivals ? WNOHANG : 0) == 0;) {
    if (read(arrivals.get(), &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD) continue;
    if (warns_of_kill(static_cast<int>(signal.ssi_signo))) say(supervisor, kAboutToBeKilled);
    if (!went_to_group(sentinel, signal) || getpgid(job) != getpgrp()) kill(job, static_cast<int>(signal.ssi_signo));
  }
  return status;
}

int run_as_member(view::Table& table, int supervisor, const std::string& sentinel_program,
                  const std::vector<std::string>& command, JobObserver& observer) {
  observer.prepare(table.directory());
  const Inheritance inheritance = take_over_signals();
  Fd ours;
  Fd theirs;
  connect_pair(ours, theirs);
  const SignalSentinel sentinel{sentinel_program.c_str(), theirs.get()};
  theirs = Fd{};
  note_inherited_files(table);
  const pid_t job = fork();
  if (job == 0) become_job_in_run(command, table, inheritance, observer);
  if (job < 0) throw Refusal{"cannot start the job: " + std::generic_category().message(errno) + "; check `ulimit -u`"};
  let_go_of_standard_streams();
  const int wait_status = wait_for_job(job, ours.get(), supervisor);
  observer.note_end(wait_status);
  const int status = status_of(wait_status);
  // It cannot wait for the other tasks: they may be waiting for it, or the launcher for news of its failure.
  auto& tasks = table.header().step_tasks;
  const auto is_another = [](const std::atomic<int32_t>& task) { return task != 0 && task != getpid(); };
  const bool has_flushed = std::any_of(tasks.begin(), tasks.end(), is_another);
  const int error = has_flushed ? view::ask(table, view::RequestType::flush) : 0;
  if (error != 0) log::error("this task's files are not all on the base: " + std::generic_category().message(-error));
  say(supervisor, status);
  Farewell farewell = Farewell::not_all_saved;
  if (recv(supervisor, &farewell, sizeof farewell, 0) != sizeof farewell)
    log::error("the supervisor of this node's tasks has died. Run on this node: " + recover_command(table.directory()));
  bool saved = farewell == Farewell::all_saved || (farewell == Farewell::others_remain && error == 0);
  // Another task came just as this one was leaving.
  if (farewell == Farewell::others_remain && !has_flushed)
    saved = view::ask(table, view::RequestType::flush) == 0 || table.state().phase == view::Phase::over;
  return observer.finish((status != 0 || saved) && !table.header().peers.has_lost_a_node ? status : kNotAllSaved);
}

}  // namespace

std::vector<int> StepMembers::descriptors() const {
  if (!listener_ || closed_) return {};
  std::vector<int> descriptors{listener_.get()};
  for (const Member& member : members_) descriptors.push_back(member.socket.get());
  return descriptors;
}

bool StepMembers::hear(view::Table& table) {
  auto& tasks = table.header().step_tasks;
  while (listener_ && !closed_) {
    Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (!socket) break;
    const pid_t process = own_peer(socket.get());
    if (process == 0) continue;
    if (auto* slot = std::find(tasks.begin(), tasks.end(), 0); slot != tasks.end()) *slot = process;
    send(socket.get(), table.directory().data(), table.directory().size(), MSG_NOSIGNAL);
    members_.push_back({std::move(socket), process});
  }
  bool must_drain = false;
  for (auto member = members_.begin(); member != members_.end() && !closed_;) {
    int status = kKilledBy + SIGKILL;
    const bool is_silent = recv(member->socket.get(), &status, sizeof status, MSG_DONTWAIT) < 0 && errno == EAGAIN;
    must_drain |= status == kAboutToBeKilled;
    if (is_silent || status == kAboutToBeKilled) {
      ++member;
      continue;
    }
    worst_status_ = std::max(worst_status_, status);
    if (auto* slot = std::find(tasks.begin(), tasks.end(), member->process); slot != tasks.end()) *slot = 0;
    closed_ = members_.size() == 1;
    if (closed_) break;
    say(member->socket.get(), Farewell::others_remain);
    member = members_.erase(member);
  }
  return must_drain;
}

void StepMembers::tell_last(bool all_saved) const {
  for (const Member& member : members_)
    say(member.socket.get(), all_saved && closed_ ? Farewell::all_saved : Farewell::not_all_saved);
}

std::optional<int> join_step(const JobStep& step, RunDescription& description, const std::string& sentinel_program,
                             const std::vector<std::string>& command, StepMembers& members, JobObserver& observer) {
  constexpr int kMostAttempts = 1000;
  if (step.name.empty()) return {};
  const std::string name = socket_name(step, description);
  for (int attempt = 0; attempt < kMostAttempts; ++attempt, sys::sleep(kMillisecond)) {
    Fd listener = socket_at(name, bind, SOCK_NONBLOCK);
    const bool is_first = listener && listen(listener.get(), SOMAXCONN) == 0;
    const Fd supervisor = socket_at(name, connect);
    if (!supervisor) continue;
    const pid_t child = is_first ? fork() : -1;
    if (child == 0) {
      setsid();  // a launcher kills the group of a task that fails
      members = StepMembers{std::move(listener)};
      return {};
    }
    listener = Fd{};
    if (own_peer(supervisor.get()) == 0) break;
    const std::string directory = hear_directory(supervisor.get());
    if (directory.empty() && child > 0) return kCannotStart;  // it has said why
    if (directory.empty()) continue;
    view::Table table;
    if (table.attach(directory) != 0) break;
    if (!step.spans_nodes && alert_other_runs(step, description, name)) treat_as_among_nodes(table);
    return run_as_member(table, supervisor.get(), sentinel_program, command, observer);
  }
  log::warn("this task cannot join the others on its node, so it sees their files only once they are flushed");
  if (!step.spans_nodes) alert_other_runs(step, description, "");
  description.spans_nodes = true;
  return {};
}

}  // namespace sea::run
