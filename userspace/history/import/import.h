// Past jobs that others have recorded. Whatever is wrong with them throws Refusal, before the history is changed.
#pragma once

#include <set>

#include "history/job_identity.h"
#include "history/store.h"

namespace sea::history {

inline constexpr const char* kSacctCommand =
    "sacct -P -S now-90days -o "
    "JobID,JobName,State,ExitCode,End,Elapsed,Timelimit,ReqMem,AllocCPUS,NNodes,NTasks,MaxRSS,WorkDir,SubmitLine";

struct Source {
  std::string name;
  std::string text;  // with plain newlines
};

struct ImportedJob {
  std::string key;  // tells it from the other jobs of its source
  std::string name;
  std::string script;  // empty if the source has none
  predictor::Run run{.peak_memory = predictor::kUnknown, .footprint = predictor::kUnknown};  // but for its identity
  // Slurm's alone.
  bool is_batch_job = false;
  std::string submit_line;
  std::string directory;
};

struct Imported {
  std::vector<ImportedJob> jobs;
  size_t unfinished = 0;
  std::string unread_date;  // the first, with its place
  std::set<std::string> warnings;
};

// Tables, JSON and batch scripts, in any of the sources and in any order.
void read_sacct(const std::vector<Source>& sources, Imported& imported);
void read_nextflow_traces(const std::vector<Source>& sources, Imported& imported);

struct ImportCounts {
  size_t added = 0;
  size_t with_memory = 0;
  size_t with_scripts = 0;
  size_t known = 0;
  size_t too_old = 0;
};
// A job that has been imported before is replaced.
ImportCounts add_to_history(const Store& store, const std::vector<ImportedJob>& jobs, bool keeps_scripts);

}  // namespace sea::history
