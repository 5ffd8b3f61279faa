#include "trace/collect/preload/processes.h"

#include <unistd.h>

#include <csignal>

#include "intercept/programs/program_file.h"
#include "support/files.h"
#include "support/processes.h"
#include "trace/collect/preload/accounts.h"

namespace sea::trace::preload {
namespace {

// A program that has not reported after this long is taken not to have loaded the library.
constexpr Nanoseconds kTimeToLoad = kSecond;
constexpr int kLoaderFailed = 127;

std::vector<std::string> arguments_in(std::string_view text) {
  std::vector<std::string> arguments;
  while (!text.empty()) {
    arguments.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(arguments.back().size() + 1, text.size()));
  }
  return arguments;
}

std::string read_proc(uint32_t process, std::string_view below) {
  return read_file(proc_path(static_cast<pid_t>(process), below)).value_or("");
}

bool means_same_here(const std::string& path) {
  return path.starts_with('/') && !is_within(path, "/proc") && !is_within(path, "/dev/fd");
}

// Counts from 1, as proc(5) does. The second field may hold anything.
uint64_t stat_field(std::string_view stat, int field) {
  size_t start = stat.rfind(')');
  for (int passed = 2; passed < field && start != std::string_view::npos; ++passed) start = stat.find(' ', start + 1);
  return start != std::string_view::npos ? number_after(after(stat, start), " ") : 0;
}

}  // namespace

void Processes::follow(pid_t first) {
  first_ = first;
  const pid_t parent = read_task_status(proc_path(first)).value_or(TaskStatus{.parent = getpid()}).parent;
  processes_[first_] = {.id = first_, .parent = static_cast<uint32_t>(parent), .start = sys::now()};
}

Processes::Process& Processes::begin(uint32_t id, uint32_t parent, Nanoseconds time, Sink sink) {
  if (const auto earlier = processes_.find(id); earlier != processes_.end()) {
    if (!earlier->second.ended) end(earlier->second, time, sink);
    files_.close_all_of(id, sink);
  }
  sink(Fork{time, id, parent});
  const auto origin = processes_.find(parent);
  Exec program = origin != processes_.end() ? origin->second.program : Exec{};
  return processes_[id] = {.id = id, .parent = parent, .start = time, .program = std::move(program)};
}

Processes::Process& Processes::known(uint32_t id, uint32_t parent, Nanoseconds time, Sink sink) {
  const auto found = processes_.find(id);
  return found != processes_.end() ? found->second : begin(id, parent, time, sink);
}

void Processes::take(const Message& message, const Texts& texts, Sink sink) {
  const auto program = [&](uint32_t id) {
    return Announced{{message.time, id, arguments_in(texts[1]), message.value != 0}, std::string{texts[0]}};
  };
  const auto found = processes_.find(message.process);
  const bool starts_program = message.kind == Message::executing || message.kind == Message::started;
  const bool is_new =
      found == processes_.end() || message.kind == Message::forked || (found->second.ended && starts_program);
  Process& process = is_new ? begin(message.process, message.parent, message.time, sink) : found->second;
  switch (message.kind) {
    case Message::forked:
      process.first_cpu_wait = message.duration;
      break;
    case Message::executing:
      process.announced = program(process.id);
      break;
    case Message::exec_failed:
      process.announced.reset();
      break;
    case Message::spawned:
      // The child may have spoken first.
      if (const auto child = processes_.find(message.subject);
          child == processes_.end() || child->second.start < message.time)
        begin(message.subject, process.id, message.time, sink).announced = program(message.subject);
      break;
    case Message::started:
      start_program(process, program(process.id), sink);
      break;
    case Message::unseen:
      sink(Exec{message.time, process.id, process.program.arguments, process.program.input_is_pipe, true});
      break;
    case Message::thread:
      process.note_cpu_wait(message.subject, message.duration);
      break;
    case Message::mutex_wait:
      process.mutex_wait += message.duration;
      break;
    case Message::exited:
      if (message.subject != 0) process.note_cpu_wait(message.subject, message.duration);
      if (const Nanoseconds ran = message.usage.user_time + message.usage.system_time; message.never_slept)
        process.note_cpu_wait(message.subject, process.first_cpu_wait + message.time - process.start - ran);
      process.usage = message.usage;
      process.status = static_cast<int32_t>(message.value);
      process.announced.reset();
      end(process, message.time, sink);
      break;
    case Message::reaped:
      reap(message, sink);
      break;
    default:
      break;
  }
}

bool Processes::is_beyond_preload(const std::string& path) {
  if (!means_same_here(path)) return false;
  const auto [found, added] = beyond_preload_.try_emplace(path);
  if (added) found->second = view::is_beyond_preload(path.c_str());
  return found->second;
}

void Processes::start_program(Process& process, Announced program, Sink sink) {
  files_.close_all_of(process.id, sink);
  // A static program may have run in between, outside the loader, and then have become this one.
  if (process.announced && means_same_here(program.path) && process.announced->path != program.path &&
      is_beyond_preload(process.announced->path))
    settle_announced(process, program.exec.time, true, sink);
  process.announced.reset();
  process.program = program.exec;
  sink(std::move(program.exec));
}

void Processes::settle_announced(Process& process, Nanoseconds time, bool ran_to_its_end, Sink sink) {
  std::optional<Announced> program = std::exchange(process.announced, std::nullopt);
  if (!program || program->exec.arguments.empty()) return;
  program->exec.unseen = ran_to_its_end || time - program->exec.time > kTimeToLoad || is_beyond_preload(program->path);
  sink(std::move(program->exec));
}

// What wait tells of a process includes the children that it waited for, which have their own Exit.
void Processes::pass_to_parent(Process& process, const Usage& total) {
  const Usage before = std::exchange(process.passed_to_parent, total);
  const auto parent = processes_.find(process.parent);
  if (parent == processes_.end()) return;
  Usage& children = parent->second.of_children;
  children.user_time += total.user_time - before.user_time;
  children.system_time += total.system_time - before.system_time;
  children.peak_memory = std::max(children.peak_memory, total.peak_memory);
}

void Processes::reap(const Message& message, Sink sink) {
  Process& child = known(message.subject, message.process, message.time, sink);
  const auto status = static_cast<int32_t>(message.value);
  if (!child.ended || child.gone) {
    const Usage& total = message.usage;
    Usage& own = child.usage;
    own.user_time = std::max(own.user_time, total.user_time - child.of_children.user_time);
    own.system_time = std::max(own.system_time, total.system_time - child.of_children.system_time);
    if (total.peak_memory > child.of_children.peak_memory) own.peak_memory = total.peak_memory;
    child.status = status;
    settle_announced(child, message.time, WIFEXITED(status) && WEXITSTATUS(status) != kLoaderFailed, sink);
    end(child, message.time, sink);
  } else if (status != child.status) {
    sink(Exit{message.time, child.id, status});
  }
  files_.close_all_of(child.id, sink);
  pass_to_parent(child, message.usage);
  processes_.erase(message.subject);
}

void Processes::end(Process& process, Nanoseconds time, Sink sink) {
  files_.close_all_of(process.id, sink);
  settle_announced(process, time, false, sink);
  Nanoseconds cpu_wait = 0;
  for (const auto& [thread, wait] : process.cpu_waits) cpu_wait += wait;
  const Usage& own = process.usage;
  const Usage& children = process.of_children;
  sink(Exit{time, process.id, process.status.value_or(0), own.user_time, own.system_time, cpu_wait, process.mutex_wait,
            own.peak_memory, static_cast<uint32_t>(std::max<size_t>(process.cpu_waits.size(), 1)), !process.status});
  process.ended = true;
  pass_to_parent(process, {own.user_time + children.user_time, own.system_time + children.system_time,
                           std::max(own.peak_memory, children.peak_memory)});
}

// For a process that will be killed or is unseen, this is all that there is to know of its threads.
void Processes::sample(Process& process) {
  constexpr int kParent = 4;
  constexpr int kUserTicks = 14;
  constexpr int kSystemTicks = 15;
  const std::string stat = read_proc(process.id, "/stat");
  // In a PID namespace that the job has made, the id is that of some other process here.
  if (stat_field(stat, kParent) != process.parent) return;
  const Nanoseconds tick = kSecond / sysconf(_SC_CLK_TCK);
  process.usage = {static_cast<Nanoseconds>(stat_field(stat, kUserTicks)) * tick,
                   static_cast<Nanoseconds>(stat_field(stat, kSystemTicks)) * tick,
                   std::max(process.usage.peak_memory, peak_memory_in(read_proc(process.id, "/status")))};
  for (const std::string& thread : list_directory(proc_path(static_cast<pid_t>(process.id), "/task"))) {
    process.note_cpu_wait(static_cast<uint32_t>(std::stoul(thread)),
                          cpu_wait_in(read_proc(process.id, "/task/" + thread + "/schedstat")));
  }
}

// No traced parent waits for the first process.
void Processes::watch_first() {
  const auto found = processes_.find(first_);
  if (found == processes_.end()) return;
  Process& first = found->second;
  siginfo_t end{};
  rusage usage{};
  sys::call(SYS_waitid, P_PID, first_, &end, WEXITED | WNOHANG | WNOWAIT, &usage);
  const int status = wait_status_in(end);
  if (status < 0) return;
  if (!first.ended) sample(first);
  note_end_of_first(status, usage_in(usage));
}

void Processes::note_end_of_first(int wait_status, const Usage& usage) {
  first_reaped_ = Message{.kind = Message::reaped,
                          .time = sys::now(),
                          .value = static_cast<uint32_t>(wait_status),
                          .subject = first_,
                          .usage = usage};
}

// What has gone is remembered until the next survey, since its parent may be about to say how it ended.
void Processes::survey() {
  std::erase_if(processes_, [](const auto& entry) { return entry.second.gone; });
  for (auto& [id, process] : processes_) {
    if (id != first_ && kill(static_cast<pid_t>(id), 0) != 0 && errno == ESRCH) {
      vanished_.push_back(id);
    } else if (!process.ended) {
      sample(process);
    }
  }
}

void Processes::bury(Sink sink) {
  if (const auto message = std::exchange(first_reaped_, std::nullopt)) reap(*message, sink);
  for (const uint32_t id : std::exchange(vanished_, {})) {
    const auto found = processes_.find(id);
    if (found == processes_.end()) continue;
    if (!found->second.ended) end(found->second, sys::now(), sink);
    files_.close_all_of(id, sink);
    found->second.gone = true;
  }
}

void Processes::finish(Sink sink) {
  for (auto& [id, process] : processes_) {
    files_.close_all_of(id, sink);
    settle_announced(process, sys::now(), false, sink);
  }
}

}  // namespace sea::trace::preload
