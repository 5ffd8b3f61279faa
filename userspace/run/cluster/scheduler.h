// The batch scheduler that runs this job: Slurm, LSF, PBS, Torque or Grid Engine.
#pragma once

#include <ctime>
#include <optional>
#include <string>

namespace sea::run {

// Empty outside a batch job.
std::string batch_job_id();
// What the scheduler's own commands call the job, with its index in an array. Empty outside a batch job.
std::string batch_job_name();

// Whether this signal may mean that the job is about to be killed.
bool warns_of_kill(int signal);
// Slurm warns only the process that it started, and kills all the others as soon as that one has ended.
bool may_be_killed_unwarned();

// When the scheduler will stop the job.
class JobEnd {
 public:
  static constexpr time_t kNoLimit = time_t{1} << 40;

  // Takes what the environment says, and runs no program. It must be called while the process has its first parent.
  static JobEnd of_this_job();

  // In seconds since the epoch. Nothing if it is not known yet.
  [[nodiscard]] std::optional<time_t> time() const { return time_; }
  // For a limit from the user, after which the scheduler is not asked.
  void limit_to(time_t end);

  // A line of shell that asks the scheduler, or null if there is no more to learn.
  [[nodiscard]] const char* question() const { return question_; }
  // Takes that command's output. False if it holds no answer.
  bool hear(const std::string& answer);

 private:
  std::optional<time_t> time_;
  time_t started_ = 0;
  const char* question_ = nullptr;
};

}  // namespace sea::run
