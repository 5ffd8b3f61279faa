#include "run/cluster/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>

#include "launch/job.h"
#include "launch/node.h"
#include "run/cluster/ancestors.h"
#include "run/cluster/durations.h"
#include "support/processes.h"

namespace sea::run {
namespace {

using EndTime = std::optional<time_t>;

// The value after the first `key` that starts a word, as in "key = value", "key=value," or "key  value".
std::string value_in(const std::string& text, const std::string& key) {
  constexpr std::string_view kSeparators = " \t\n,=";
  const auto separates = [&](size_t at) {
    return at >= text.size() || kSeparators.find(text[at]) != std::string::npos;
  };
  size_t at = text.find(key);
  while (at != std::string::npos && !(separates(at - 1) && separates(at + key.size()))) at = text.find(key, at + 1);
  if (at == std::string::npos) return {};
  const size_t start = std::min(text.find_first_not_of(" \t=", at + key.size()), text.size());
  return text.substr(start, text.find_first_of(kSeparators, start) - start);
}

EndTime seconds_after(time_t start, std::optional<int64_t> seconds) {
  return seconds ? EndTime{start + *seconds} : std::nullopt;
}

// Asked about the job that stands for an array, squeue lists the whole array.
EndTime end_by_squeue(const std::string& answer, time_t /*started*/) {
  const std::string left = value_in(answer, variable("SLURM_JOB_ID"));
  if (left == "UNLIMITED") return JobEnd::kNoLimit;
  return seconds_after(time(nullptr), left == "INVALID" ? 0 : parse_clock(left));  // INVALID is less than nothing
}

// "1:30 L" is hours and minutes up to the limit. Other letters mark the user's estimate, for which nothing is killed.
EndTime end_by_bjobs(const std::string& answer, time_t /*started*/) {
  std::istringstream words{answer};
  std::string left;
  std::string basis;
  words >> left >> basis;
  const auto seconds = parse_clock(left + ":00");
  if (left == "-" || (seconds && (basis == "E" || basis == "X"))) return JobEnd::kNoLimit;
  return seconds_after(time(nullptr), seconds);
}

EndTime end_by_pbs(const std::string& answer, time_t started) {
  const time_t now = time(nullptr);
  if (const std::string left = value_in(answer, "Walltime.Remaining"); !left.empty())  // only Torque has this
    return seconds_after(now, left.starts_with('-') ? 0 : parse_clock(left));
  const auto limit = parse_clock(value_in(answer, "Resource_List.walltime"));
  if (!limit) return value_in(answer, "job_state").empty() ? std::nullopt : EndTime{JobEnd::kNoLimit};
  // The server's count is minutes behind, and a task on another node starts later than its job.
  return std::min(started, now - parse_clock(value_in(answer, "resources_used.walltime")).value_or(0)) + *limit;
}

// The job's limits are followed by its queue's, and the soft one already kills a program that does not expect it.
EndTime end_by_grid_engine(const std::string& answer, time_t started) {
  if (value_in(answer, "job_number:").empty()) return {};
  time_t end = JobEnd::kNoLimit;
  for (const std::string& line : split(answer, '\n')) {
    if (!line.starts_with("hard") && !line.starts_with("h_rt") && !line.starts_with("s_rt")) continue;
    for (const char* limit : {"h_rt", "s_rt"})
      end = std::min(end, seconds_after(started, parse_clock(value_in(line, limit))).value_or(end));
  }
  return end;
}

struct Scheduler {
  const char* job_variable;
  const char* question;
  EndTime (*end_by)(const std::string& answer, time_t started);
  bool counts_from_start = false;  // its answer is the limit, and not the time left
  bool limit_can_change = true;
  bool warns_with_interrupt = false;
};

// Slurm comes first, since sites give its jobs the variables of the scheduler that they had before.
constexpr std::array kSchedulers{
    Scheduler{"SLURM_JOB_ID",
              "unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES "
              "SQUEUE_USERS SLURM_CLUSTERS; exec squeue -h -j \"$SLURM_JOB_ID\" -o '%A %L'",
              end_by_squeue},
    Scheduler{.job_variable = "LSB_JOBID",
              .question = R"(exec bjobs -noheader -o time_left "${LSB_BATCH_JID:-$LSB_JOBID}")",
              .end_by = end_by_bjobs,
              .warns_with_interrupt = true},
    Scheduler{"PBS_JOBID", R"(exec qstat -f "$PBS_JOBID")", end_by_pbs, true},
    Scheduler{.job_variable = "SGE_JOB_SPOOL_DIR",
              .question = R"(qstat -j "$JOB_ID" && exec qconf -sq "$QUEUE")",
              .end_by = end_by_grid_engine,
              .counts_from_start = true,
              .limit_can_change = false}};

const Scheduler* scheduler_of_this_job() {
  const auto* found =
      std::ranges::find_if(kSchedulers, [](const Scheduler& each) { return !variable(each.job_variable).empty(); });
  return found != kSchedulers.end() ? found : nullptr;
}

}  // namespace

std::string batch_job_id() {
  const Scheduler* scheduler = scheduler_of_this_job();
  return scheduler != nullptr ? variable(scheduler->job_variable) + ' ' + variable("LSB_JOBINDEX") : "";
}

std::string batch_job_name() {
  // In an array, the job's number, and what comes around the task's.
  struct Form {
    const char* job;
    const char* before;
    const char* task;
    const char* after;
  };
  static constexpr std::array<Form, 5> kForms{{{"SLURM_ARRAY_JOB_ID", "_", "SLURM_ARRAY_TASK_ID", ""},
                                               {"SLURM_JOB_ID", "_", "SLURM_ARRAY_TASK_ID", ""},
                                               {"LSB_JOBID", "[", "LSB_JOBINDEX", "]"},
                                               {"PBS_JOBID", "", "", ""},
                                               {"JOB_ID", ".", "SGE_TASK_ID", ""}}};
  constexpr size_t kLongestName = 64;
  for (const Form& form : kForms) {
    if (scheduler_of_this_job() == nullptr || variable(form.job).empty()) continue;
    const std::string task = variable(form.task);
    // Outside an array, LSF gives index 0 and Grid Engine "undefined".
    const bool is_array = !task.empty() && task != "undefined" && (task != "0" || *form.after == '\0');
    return (variable(form.job) + (is_array ? form.before + task + form.after : "")).substr(0, kLongestName);
  }
  return {};
}

bool warns_of_kill(int signal) {
  if (signal == SIGTERM || signal == SIGXCPU) return true;
  const Scheduler* scheduler = scheduler_of_this_job();
  // LSF and Grid Engine send the user's signals by themselves, and `sbatch --signal` usually names one.
  return scheduler != nullptr &&
         (signal == SIGUSR1 || signal == SIGUSR2 || (signal == SIGINT && scheduler->warns_with_interrupt));
}

bool may_be_killed_unwarned() {
  const std::string task = variable("SLURM_TASK_PID");
  // The shell that salloc starts on a login node has neither variable.
  if (variable("SLURM_JOB_ID").empty() || (task.empty() && variable("SLURMD_NODENAME").empty())) return false;
  // A run around this one, as with `sbatch --sea`, passes the warning on to its job, and waits for that.
  const std::string parent = read_task_status(proc_path(getppid())).value_or(TaskStatus{}).name;
  return task != std::to_string(getpid()) && parent != "slurmstepd" &&
         !(parent == "sea" && task == std::to_string(getppid()));
}

JobEnd JobEnd::of_this_job() {
  JobEnd end;
  if (const time_t given = std::strtoll(variable("SLURM_JOB_END_TIME").c_str(), nullptr, 10); given > 0)
    end.time_ = given;
  const Scheduler* scheduler = scheduler_of_this_job();
  if (scheduler == nullptr) return end;
  end.question_ = scheduler->question;
  if (scheduler->counts_from_start) end.started_ = time_when_set(scheduler->job_variable);
  if (const int64_t limit = parse_clock(variable("PBS_WALLTIME")).value_or(0); limit > 0 && end.started_ > 0)
    end.time_ = end.started_ + limit;  // Torque's
  return end;
}

void JobEnd::limit_to(time_t end) {
  time_ = std::min(end, time_.value_or(kNoLimit));
  question_ = nullptr;
}

bool JobEnd::hear(const std::string& answer) {
  const Scheduler* scheduler = scheduler_of_this_job();
  const EndTime end = scheduler != nullptr ? scheduler->end_by(answer, started_) : std::nullopt;
  if (!end) return false;
  time_ = end;
  if (!scheduler->limit_can_change) question_ = nullptr;
  return true;
}

}  // namespace sea::run
