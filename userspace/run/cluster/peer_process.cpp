#include "run/cluster/peer_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include <algorithm>
#include "launch/job.h"
#include "launch/node.h"
#include "launch/settings.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::run {
namespace {

constexpr Nanoseconds kLongestSilence = 20 * kSecond;

// Empty once the process has gone.
std::string hear_peer(const Fd& channel) {
  std::string text(PATH_MAX, '\0');
  text.resize(std::max<ssize_t>(TEMP_FAILURE_RETRY(recv(channel.get(), text.data(), text.size(), 0)), 0));
  return text;
}

void tell_peer(const Fd& channel, std::string_view text) {
  send(channel.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::string meeting_place(const JobStep& step) {
  const std::string state = state_directory();
  return state.empty() ? "" : state + "/steps/" + std::to_string(hash_bytes(step.roster.step, 0));
}

// One path can lead each node to a disk of its own. A file system of an unknown type may be shared all the same.
std::string name_among_nodes(const std::string& base) {
  const std::optional<FileSystem> file_system = file_system_at(base);
  return file_system && file_system->medium != Medium::network && file_system->type != "local" ? boot_id() + base
                                                                                               : base;
}

std::string shared_settings(const RunDescription& description) {
  const std::string_view rules{reinterpret_cast<const char*>(description.rules.data()),
                               description.rules.size() * sizeof(RuleWord)};
  return std::to_string(hash_bytes(rules, view::kLayoutVersion));
}

// It is no child of the supervisor's, so that it is not taken for something that the job left running.
Fd start_peer(const std::vector<std::string>& arguments) {
  std::vector<std::pair<const char*, std::string>> variables;
  for (const char* name : {"interface", "encryption"})
    variables.emplace_back(setting_key(name).variable, setting(name).text());
  Fd ours;
  Fd theirs;
  const pid_t child = connect_pair(ours, theirs) ? fork() : -1;
  if (child == 0) {
    if (setsid() < 0 || fork() != 0) _exit(0);
    dup2(theirs.get(), STDIN_FILENO);
    dup2(theirs.get(), STDOUT_FILENO);
    close_all_but({});
    // It reads no settings file.
    for (const auto& [name, value] : variables) setenv(name, value.c_str(), 1);
    execv(arguments[0].c_str(), as_arguments(arguments).data());
    _exit(1);
  }
  if (child > 0) waitpid(child, nullptr, 0);
  return ours;
}

std::string obstacle_to_meeting(const JobStep& step, const std::string& program) {
  if (step.roster.step.empty()) return "this launcher does not say which nodes the step has";
  if (access(program.c_str(), X_OK) != 0) return "this build of Sea has no " + std::string{peers::kProgramName};
  return meeting_place(step).empty() ? "neither HOME nor XDG_STATE_HOME names a directory where the nodes could meet"
                                     : "";
}

}  // namespace

bool are_nodes_apart() { return setting("nodes").text() == "apart"; }

PeerProcess PeerProcess::meet(const JobStep& step, RunDescription& description, Nanoseconds retry_timeout) {
  PeerProcess process;
  if (!step.has_other_nodes) return process;
  if (description.has_pack_rule || description.has_leave_rule) {
    log::warn(
        "with a `pack` or a `leave` rule, tasks on other nodes see this node's files only once they are flushed. "
        "If they need none, set SEA_NODES=apart");
    return process;
  }
  const std::string program = std::filesystem::path{description.library}.replace_filename(peers::kProgramName);
  std::string reason = obstacle_to_meeting(step, program);
  peers::Verdict verdict = peers::Verdict::through_base;
  if (reason.empty()) {
    std::vector<std::string> arguments{program,
                                       meeting_place(step),
                                       step.roster.member,
                                       std::to_string(step.roster.weight),
                                       std::to_string(step.roster.total_weight),
                                       shared_settings(description),
                                       std::to_string(std::min(retry_timeout, kLongestSilence))};
    std::ranges::transform(description.bases, std::back_inserter(arguments), name_among_nodes);
    process.channel_ = start_peer(arguments);
    const std::string answer = hear_peer(process.channel_);
    if (!answer.empty()) verdict = static_cast<peers::Verdict>(answer[0]);
    reason = answer.empty() ? printable(program) + " did not start" : answer.substr(1);
  }
  if (verdict != peers::Verdict::peers) process.channel_ = Fd{};
  description.spans_nodes = verdict == peers::Verdict::through_base;
  if (verdict == peers::Verdict::peers) description.company = view::Company::peers;
  if (verdict == peers::Verdict::through_base) {
    description.company = view::Company::through_base;
    log::warn(reason +
              ". So that every node sees them, the job's files go straight to the base, scratch files too. If "
              "tasks on different nodes share no file, set SEA_NODES=apart");
  }
  return process;
}

void PeerProcess::attach(const view::Table& table) {
  if (!channel_) return;
  tell_peer(channel_, table.directory());
  if (hear_peer(channel_).empty())
    throw Refusal{"sea-peer has died; see whether `ulimit -v` or `ulimit -n` is too low"};
}

void PeerProcess::hand_over() const { tell_peer(channel_, std::string{static_cast<char>(peers::Order::hand_over)}); }

void PeerProcess::hear() {
  if (hear_peer(channel_).empty()) channel_ = Fd{};
}

void PeerProcess::leave(bool is_saved) {
  if (!channel_) return;
  tell_peer(channel_,
            std::string{static_cast<char>(is_saved ? peers::Order::leave_saved : peers::Order::leave_unsaved)});
  hear();
}

}  // namespace sea::run
