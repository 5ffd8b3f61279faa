#include "trace/analysis/process_tracker.h"

#include <algorithm>

#include "support/path.h"
#include "support/text.h"
#include "trace/analysis/sums.h"
#include "trace/analysis/wording.h"

namespace sea::trace {
namespace {

constexpr size_t kLongestCommand = 400;

bool is_interpreter(std::string_view name) {
  name = name.substr(0, name.find_last_not_of("0123456789.") + 1);
  for (const std::string_view known :
       {"python", "bash", "sh", "dash", "zsh", "csh", "tcsh", "perl", "Rscript", "node", "julia", "ruby", "octave"}) {
    if (name == known) return true;
  }
  return false;
}

std::string command_line(const std::vector<std::string>& arguments) {
  std::string line;
  for (const std::string& word : arguments) {
    if (line.size() >= kLongestCommand) return line + " ...";
    const size_t room = kLongestCommand - line.size();
    line += (line.empty() ? "" : " ") + pasteable(word.size() > room ? word.substr(0, room) + "..." : word);
  }
  return line;
}

template <class Value>
void replace_unless_zero(Value& value, Value other) {
  if (other != 0) value = other;
}

}  // namespace

std::string program_name(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return "?";
  std::string name{last_component(arguments[0]).substr(0, NAME_MAX)};
  for (size_t index = 1; is_interpreter(name) && index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    if (!word.starts_with('-')) return name.append(" ").append(last_component(word).substr(0, NAME_MAX));
    // What follows is a program's text, or an option's value.
    if (word == "-" || word == "-o" || word == "-W" || word == "-X" || (word[1] != '-' && word.ends_with('c'))) break;
    if (word.ends_with('e') && !name.ends_with("sh")) break;
  }
  return name;
}

uint32_t ProcessTracker::program_named(const std::string& name) {
  const auto [found, added] = programs_.try_emplace(name, analysis_.programs.size());
  if (added) analysis_.programs.push_back({name});
  return found->second;
}

uint32_t ProcessTracker::index_of(uint32_t id, Nanoseconds time) {
  const auto [found, added] = processes_.try_emplace(id, analysis_.processes.size());
  if (added) {
    const bool is_first = analysis_.processes.empty();
    const std::vector<std::string>& command = analysis_.beginning.command;
    analysis_.processes.push_back({.id = id,
                                   .program = program_named(is_first ? program_name(command) : "?"),
                                   .command = is_first ? command_line(command) : "",
                                   .start = is_first ? 0 : time});
  }
  return found->second;
}

void ProcessTracker::add(const Fork& fork) {
  const auto parent = processes_.find(fork.parent);
  if (parent == processes_.end()) {
    processes_.erase(fork.process);
    index_of(fork.process, fork.time);
    return;
  }
  const Process& origin = analysis_.processes[parent->second];
  analysis_.processes.push_back({.id = fork.process,
                                 .parent = parent->second,
                                 .program = origin.program,
                                 .command = origin.command,
                                 .start = fork.time,
                                 .input_is_pipe = origin.input_is_pipe});
  processes_[fork.process] = static_cast<uint32_t>(analysis_.processes.size() - 1);
}

void ProcessTracker::add(const Exec& exec) {
  Process& process = analysis_.processes[index_of(exec.process, exec.time)];
  process.program = program_named(program_name(exec.arguments));
  process.command = command_line(exec.arguments);
  process.input_is_pipe = exec.input_is_pipe;
  analysis_.programs[process.program].unseen |= exec.unseen;
  const std::string& name = analysis_.programs[process.program].name;
  analysis_.starts_sea |= name == "sea" && exec.arguments.size() > 1 && exec.arguments[1] == "run";
}

void ProcessTracker::add(const Exit& exit) {
  Process& process = analysis_.processes[index_of(exit.process, exit.time)];
  process.end = std::max(process.start, std::min(process.end, exit.time));
  if (!exit.status_is_unknown && (exit.status != 0 || !process.status)) process.status = exit.status;
  replace_unless_zero(process.user_time, exit.user_time);
  replace_unless_zero(process.system_time, exit.system_time);
  replace_unless_zero(process.cpu_wait, exit.cpu_wait);
  replace_unless_zero(process.mutex_wait, exit.mutex_wait);
  replace_unless_zero(process.peak_memory, exit.peak_memory);
  replace_unless_zero(process.threads, exit.threads);
}

void ProcessTracker::charge(uint32_t index, const Traffic& traffic, Whereabouts where) {
  Process& process = analysis_.processes[index];
  Program& program = analysis_.programs[process.program];
  process.traffic += traffic;
  program.traffic += traffic;
  if (where.managed) program.managed += traffic;
  if (where.managed || where.shared) add_time(process.storage_time, traffic.time);
}

void ProcessTracker::finish() {
  for (Process& process : analysis_.processes) {
    process.end = std::max(process.start, std::min(process.end, analysis_.duration));
    Program& program = analysis_.programs[process.program];
    ++program.processes;
    add_time(program.user_time, process.user_time);
    program.peak_memory = std::max(program.peak_memory, process.peak_memory);
    add_time(analysis_.user_time, process.user_time);
    add_time(analysis_.system_time, process.system_time);
    add_time(analysis_.cpu_wait, process.cpu_wait);
    add_time(analysis_.lock_wait, process.mutex_wait + process.file_lock_wait);
  }
}

}  // namespace sea::trace
