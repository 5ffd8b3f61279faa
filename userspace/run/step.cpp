#include "run/step.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "run/exit_status.h"
#include "run/job.h"
#include "run/signals.h"
#include "run/witness.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::run {
namespace {

int64_t number_from(const char* name) { return std::strtoll(variable(name).c_str(), nullptr, 10); }

// Anyone can take a name in the abstract space, so each side checks who the other is.
pid_t own_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() ? peer.pid : 0;
}

sockaddr_un address_for(const Step& step, const RunDescription& description) {
  std::string key = step.name + '\0' + description.mount;
  for (const std::string& base : description.bases) key.append(1, '\0').append(base);
  for (const TierChoice& tier : description.tiers) key.append(1, '\0').append(tier.path);
  key.append(reinterpret_cast<const char*>(description.rules.data()), description.rules.size() * sizeof(RuleWord));
  sockaddr_un address{.sun_family = AF_UNIX};
  ("sea-" + std::to_string(geteuid()) + '-' + std::to_string(hash_bytes(key, 0)))
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

int wait_for_job(pid_t job, int witness) {
  const sigset_t signals = handled_signals();
  const Fd arrivals{signalfd(-1, &signals, SFD_CLOEXEC)};
  int status = 0;
  for (signalfd_siginfo signal{}; waitpid(job, &status, arrivals ? WNOHANG : 0) == 0;) {
    if (read(arrivals.get(), &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD) continue;
    if (!went_to_group(witness, signal) || getpgid(job) != getpgrp()) kill(job, static_cast<int>(signal.ssi_signo));
  }
  return status_of(status);
}

int be_a_guest(view::Table& table, int leader, const std::string& witness_program,
               const std::vector<std::string>& command) {
  const Inheritance inheritance = take_over_signals();
  Fd ours;
  Fd theirs;
  connect_pair(ours, theirs);
  const Witness witness{witness_program.c_str(), theirs.get()};
  theirs = Fd{};
  note_inherited_files(table);
  const pid_t job = fork();
  if (job == 0) become_job(command, &table, &inheritance);
  if (job < 0) throw Refusal{"cannot start the job: " + std::generic_category().message(errno) + "; check `ulimit -u`"};
  let_go_of_standard_streams();
  const int status = wait_for_job(job, ours.get());
  bool all_saved = false;
  send(leader, &all_saved, sizeof all_saved, MSG_NOSIGNAL);
  if (recv(leader, &all_saved, sizeof all_saved, 0) != sizeof all_saved)
    log::error("the task that led this node's run has died. Run on this node: " + recover_command(table.directory()));
  return status != 0 || all_saved ? status : kNotAllSaved;
}

}  // namespace

Step Step::of_this_task() {
  const std::string job = variable("SLURM_JOB_ID") + ' ';
  // Under mpirun, Slurm's variables describe its daemons and not the ranks.
  if (const int64_t here = number_from("OMPI_COMM_WORLD_LOCAL_SIZE"); here > 0)
    return {here > 1 ? job + variable("PMIX_NAMESPACE") + ' ' + std::to_string(getppid()) : "",
            number_from("OMPI_COMM_WORLD_SIZE") > here};
  if (const int64_t here = number_from("MPI_LOCALNRANKS"); here > 0)
    return {here > 1 ? job + std::to_string(getppid()) : "", number_from("PMI_SIZE") > here};
  const int64_t nodes = number_from("SLURM_STEP_NUM_NODES");
  const bool has_company = number_from("SLURM_STEP_NUM_TASKS") > nodes && nodes > 0;
  return {has_company ? job + variable("SLURM_STEP_ID") + ' ' + variable("SLURMD_NODENAME") : "", nodes > 1};
}

std::vector<int> Guests::descriptors() const {
  std::vector<int> descriptors;
  if (listener_ && !closed_) descriptors.push_back(listener_.get());
  for (const Guest& guest : guests_) {
    if (!guest.done) descriptors.push_back(guest.socket.get());
  }
  return descriptors;
}

void Guests::hear(view::Table& table) {
  auto& tasks = table.header().guest_tasks;
  while (listener_ && !closed_) {
    Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (!socket) break;
    const pid_t process = own_peer(socket.get());
    if (process == 0) continue;
    if (auto* slot = std::find(tasks.begin(), tasks.end(), 0); slot != tasks.end()) *slot = process;
    send(socket.get(), table.directory().data(), table.directory().size(), MSG_NOSIGNAL);
    guests_.push_back({std::move(socket), process});
  }
  for (Guest& guest : guests_) {
    char word = 0;
    if (guest.done || (recv(guest.socket.get(), &word, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)) continue;
    guest.done = true;
    if (auto* slot = std::find(tasks.begin(), tasks.end(), guest.process); slot != tasks.end()) *slot = 0;
  }
}

bool Guests::close_if_done(view::Table& table) {
  hear(table);
  return closed_ = std::ranges::all_of(guests_, &Guest::done);
}

void Guests::tell(bool all_saved) const {
  for (const Guest& guest : guests_) send(guest.socket.get(), &all_saved, sizeof all_saved, MSG_NOSIGNAL);
}

std::optional<int> join_step(const Step& step, const RunDescription& description, const std::string& witness_program,
                             const std::vector<std::string>& command, Guests& guests) {
  constexpr int kMostAttempts = 1000;
  const sockaddr_un address = address_for(step, description);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  for (int attempt = 0; !step.name.empty() && attempt < kMostAttempts; ++attempt, sys::sleep(kMillisecond)) {
    Fd socket{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    if (bind(socket.get(), name, sizeof address) == 0 && listen(socket.get(), SOMAXCONN) == 0) {
      sys::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
      guests = Guests{std::move(socket)};
      return {};
    }
    if (connect(socket.get(), name, sizeof address) != 0) continue;
    if (own_peer(socket.get()) == 0) break;
    std::string directory(PATH_MAX, '\0');
    directory.resize(std::max<ssize_t>(recv(socket.get(), directory.data(), directory.size(), 0), 0));
    if (directory.empty()) continue;
    view::Table table;
    if (table.attach(directory) != 0) break;
    return be_a_guest(table, socket.get(), witness_program, command);
  }
  if (!step.name.empty())
    log::warn("this task cannot join the others on its node, so it sees their files only once they are flushed");
  return {};
}

}  // namespace sea::run
