#include "run/step.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "launch/exit_status.h"
#include "launch/signal_sentinel.h"
#include "launch/signals.h"
#include "run/job.h"
#include "support/error.h"
#include "support/log.h"
#include "view/clients.h"

namespace sea::run {
namespace {

// A task says this, or its job's status. It hears a Farewell.
constexpr int kAboutToBeKilled = -1;
enum class Farewell : uint8_t { others_remain, all_saved, not_all_saved };

void say(int socket, auto message) { send(socket, &message, sizeof message, MSG_NOSIGNAL); }

int64_t number_from(const char* name) { return std::strtoll(variable(name).c_str(), nullptr, 10); }

// Anyone can take a name in the abstract space, so each side checks who the other is.
pid_t own_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() ? peer.pid : 0;
}

sockaddr_un address_for(const JobStep& step, const RunDescription& description) {
  std::string key = step.name + '\0' + description.mount;
  for (const std::string& base : description.bases) key.append(1, '\0').append(base);
  for (const TierChoice& tier : description.tiers) key.append(1, '\0').append(tier.path);
  key.append(reinterpret_cast<const char*>(description.rules.data()), description.rules.size() * sizeof(RuleWord));
  sockaddr_un address{.sun_family = AF_UNIX};
  ("sea-" + std::to_string(geteuid()) + '-' + std::to_string(hash_bytes(key, 0)))
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

int wait_for_job(pid_t job, int sentinel, int supervisor) {
  const sigset_t signals = handled_signals();
  const Fd arrivals{signalfd(-1, &signals, SFD_CLOEXEC)};
  int status = 0;
  for (signalfd_siginfo signal{}; waitpid(job, &status, arrivals ? WNOHANG : 0) == 0;) {
    if (read(arrivals.get(), &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD) continue;
    if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGXCPU) say(supervisor, kAboutToBeKilled);
    if (!went_to_group(sentinel, signal) || getpgid(job) != getpgrp()) kill(job, static_cast<int>(signal.ssi_signo));
  }
  return status_of(status);
}

int run_as_member(view::Table& table, int supervisor, const std::string& sentinel_program,
                  const std::vector<std::string>& command) {
  const Inheritance inheritance = take_over_signals();
  Fd ours;
  Fd theirs;
  connect_pair(ours, theirs);
  const SignalSentinel sentinel{sentinel_program.c_str(), theirs.get()};
  theirs = Fd{};
  note_inherited_files(table);
  const pid_t job = fork();
  if (job == 0) become_job_in_run(command, table, inheritance);
  if (job < 0) throw Refusal{"cannot start the job: " + std::generic_category().message(errno) + "; check `ulimit -u`"};
  let_go_of_standard_streams();
  const int status = wait_for_job(job, ours.get(), supervisor);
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
  return status != 0 || saved ? status : kNotAllSaved;
}

}  // namespace

JobStep JobStep::of_this_task() {
  const std::string job = variable("SLURM_JOB_ID") + ' ';
  // Under mpirun, Slurm's variables describe its daemons and not the ranks.
  if (const int64_t here = number_from("OMPI_COMM_WORLD_LOCAL_SIZE"); here > 0)
    return {here > 1 ? job + variable("PMIX_NAMESPACE") + ' ' + std::to_string(getppid()) : "",
            number_from("OMPI_COMM_WORLD_SIZE") > here};
  if (const int64_t here = number_from("MPI_LOCALNRANKS"); here > 0)
    return {here > 1 ? job + std::to_string(getppid()) : "", number_from("PMI_SIZE") > here};
  // A job that was submitted from a step inherits that step's variables.
  const int64_t in_job = number_from("SLURM_JOB_NUM_NODES");
  const int64_t nodes = std::min(number_from("SLURM_STEP_NUM_NODES"), in_job > 0 ? in_job : INT64_MAX);
  const bool has_company = number_from("SLURM_STEP_NUM_TASKS") > nodes && nodes > 0;
  return {has_company ? job + variable("SLURM_STEP_ID") + ' ' + variable("SLURMD_NODENAME") : "", nodes > 1};
}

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

std::optional<int> join_step(const JobStep& step, const RunDescription& description,
                             const std::string& sentinel_program, const std::vector<std::string>& command,
                             StepMembers& members) {
  constexpr int kMostAttempts = 1000;
  const sockaddr_un address = address_for(step, description);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  for (int attempt = 0; !step.name.empty() && attempt < kMostAttempts; ++attempt, sys::sleep(kMillisecond)) {
    Fd listener{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    const bool is_first = bind(listener.get(), name, sizeof address) == 0 && listen(listener.get(), SOMAXCONN) == 0;
    const Fd supervisor{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    if (connect(supervisor.get(), name, sizeof address) != 0) continue;
    const pid_t child = is_first ? fork() : -1;
    if (child == 0) {
      setsid();  // a launcher kills the group of a task that fails
      members = StepMembers{std::move(listener)};
      return {};
    }
    listener = Fd{};
    if (own_peer(supervisor.get()) == 0) break;
    std::string directory(PATH_MAX, '\0');
    directory.resize(std::max<ssize_t>(recv(supervisor.get(), directory.data(), directory.size(), 0), 0));
    if (directory.empty() && child > 0) return kCannotStart;  // it has said why
    if (directory.empty()) continue;
    view::Table table;
    if (table.attach(directory) != 0) break;
    return run_as_member(table, supervisor.get(), sentinel_program, command);
  }
  if (!step.name.empty())
    log::warn("this task cannot join the others on its node, so it sees their files only once they are flushed");
  return {};
}

}  // namespace sea::run
