// Slurm's accounting. A job has one row, and then one for each step, and only those have its memory.
#include <sstream>

#include "history/import/sacct_json.h"
#include "launch/job.h"
#include "run/cluster/durations.h"

namespace sea::history {
namespace {

using predictor::kUnknown;

constexpr std::string_view kScriptTitle = "Batch Script for ";

// From a list such as "cpu=2,mem=4G".
std::string resource_in(const std::string& list, const std::string& name) {
  for (const std::string& item : split(list, ',')) {
    if (item.starts_with(name + '=')) return item.substr(name.size() + 1);
  }
  return {};
}

// Counts are printed with a K from 1,024 on.
int64_t count_in(const Row& row, std::initializer_list<const char*> names) {
  constexpr int64_t kMost = 1 << 14;
  return std::clamp<int64_t>(parse_bytes(row.text(names)).value_or(1), 1, kMost);
}

// For one node. Before Slurm 21.08 it ends with n or c, for a node or a processor.
int64_t requested_memory(const Row& row, int64_t cpus) {
  std::string text = row.text({"reqmem"});
  if (text.empty()) text = resource_in(row.text({"reqtres", "alloctres"}), "mem");
  const char unit = text.ends_with('n') || text.ends_with('c') ? text.back() : '\0';
  const int64_t bytes = parse_bytes(text.substr(0, text.size() - (unit != '\0' ? 1 : 0))).value_or(0);
  return unit == 'c' ? bytes * cpus : unit == 'n' ? bytes : bytes / count_in(row, {"nnodes", "allocnodes"});
}

// Such as "NODE_FAIL", "CANCELLED by 1000" or "OUT_OF_ME+". A table need not have one.
bool is_state(std::string_view text) {
  return text.substr(0, text.find(' ')).find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_+") == std::string_view::npos;
}

// As a shell would give it. Nothing if the job has not ended.
std::optional<int64_t> status_in(const Row& row) {
  const std::string state = row.text({"state"});
  if (!is_state(state))
    throw Refusal{row.place + ": state is " + shell_word(state) +
                  ", and should look like COMPLETED; import the file as sacct wrote it"};
  for (const char* start :
       {"PENDING", "RUNNING", "SUSPENDED", "REQUEUE", "RESIZING", "COMPLETIN", "CONFIGURI", "REVOKED"}) {
    if (state.starts_with(start)) return {};
  }
  const std::vector<std::string> parts = split(row.text({"exitcode"}) + ":0", ':');
  const int64_t signal = parse_count(parts[1]).value_or(0);
  const int64_t status = signal > 0 ? 128 + signal % 128 : parse_count(parts[0]).value_or(0) % 256;
  return state.empty() ? status : state == "COMPLETED" ? 0 : std::max<int64_t>(status, 1);
}

// Whether each of these columns has its own kind of value, and so not its neighbour's.
bool is_aligned(const Row& row) {
  const std::string elapsed = row.text({"elapsed"});
  const std::string exit_code = row.text({"exitcode"});
  return is_state(row.text({"state"})) && (elapsed.empty() || run::parse_clock(elapsed)) &&
         (exit_code.empty() || std::ranges::count(exit_code, ':') == 1);
}

class Accounting {
 public:
  explicit Accounting(Imported& imported) : imported_{imported} {}

  void read(const Source& source, bool is_alone) {
    const auto take = [this](const Row& row) { add(row); };
    if (const size_t start = source.text.find_first_not_of(" \t\n");
        start != std::string::npos && source.text[start] == '{')
      return read_sacct_json(source, take);
    // That is all that `sacct -B` prints where no script is stored.
    if (source.text.empty() && !is_alone) return;
    const size_t scripts_before = scripts_read_;
    if (!read_rows({source.name, without_scripts(source.text)}, form_, take) && scripts_read_ == scripts_before)
      throw Refusal{printable(source.name) + " has no header with the column JobID, as with --noheader; " + cure_};
  }

  void finish() {
    for (auto& [key, job] : jobs_) {
      if (!job.is_batch_job) continue;
      const auto script = scripts_.find(scripts_.contains(job.key) ? job.key
                                        : raw_ids_.contains(key) && scripts_.contains(raw_ids_[key])
                                            ? raw_ids_[key]
                                            : job.key.substr(0, job.key.find('_')));
      if (job.script.empty() && script != scripts_.end()) job.script = script->second;
      if (job.script.starts_with("NONE")) job.script.clear();
      imported_.jobs.push_back(std::move(job));
    }
    const auto has_memory = [](const ImportedJob& job) { return job.run.peak_memory != kUnknown; };
    if (!imported_.jobs.empty() && std::ranges::none_of(imported_.jobs, has_memory))
      imported_.warnings.insert(
          "no job has its memory, so only times were imported. Give sacct the column MaxRSS, and leave out -X");
    if (jobs_.empty() && !scripts_.empty())
      throw Refusal{"there are only scripts, and no table of their jobs; add another --sacct, and " + cure_};
  }

 private:
  // Leaves their lines empty, so that the others keep their numbers.
  std::string without_scripts(const std::string& text) {
    std::string rest;
    std::string* script = nullptr;
    std::istringstream lines{text};
    for (std::string line; std::getline(lines, line); rest += '\n') {
      if (line.starts_with(kScriptTitle)) {
        script = &(scripts_[line.substr(kScriptTitle.size())] = "");
        ++scripts_read_;
      } else if (script == nullptr ||
                 (line.find("JobID") != std::string::npos && !line.starts_with("sacct") && is_header(line, form_))) {
        script = nullptr;
        rest += line;
      } else if (!script->empty() || line.find_first_not_of('-') != std::string::npos) {
        script->append(line).push_back('\n');
      }
    }
    return rest;
  }

  void add(const Row& row) {
    const std::string id = row.text({"jobid", "jobidraw"});
    const std::string key = id.substr(0, id.find('.'));
    if (key.empty() || std::isdigit(static_cast<unsigned char>(key[0])) == 0 ||
        (key.ends_with('+') && key.find('[') == std::string::npos))
      throw Refusal{row.place + ": " + shell_word(id) + " is not a whole job id; " + cure_};
    ImportedJob& job = jobs_[key];
    if (key == id) add_job(row, job);
    // The largest of the tasks, for each of them on a node.
    const int64_t tasks = (count_in(row, {"ntasks"}) - 1) / count_in(row, {"nnodes", "allocnodes"}) + 1;
    const std::string usage = row.text({"tresusageinmax"});
    const int64_t memory =
        row.number({"maxrss"}, parse_bytes, "1234K").value_or(parse_bytes(resource_in(usage, "mem")).value_or(0));
    if (memory > 0) job.run.peak_memory = std::max(job.run.peak_memory, std::min(memory * tasks, int64_t{1} << 60));
    job.run.peak_gpu_memory =
        std::max(job.run.peak_gpu_memory, parse_bytes(resource_in(usage, "gres/gpumem")).value_or(kUnknown));
  }

  // A job that was requeued has several rows, and the last counts.
  void add_job(const Row& row, ImportedJob& job) {
    if (std::ranges::none_of(std::array{"elapsed", "elapsedraw", "maxrss", "tresusageinmax"},
                             [&](const char* name) { return row.cells.contains(name); }))
      throw Refusal{row.place + ": the table has neither Elapsed nor MaxRSS, so there is nothing to learn from it; " +
                    cure_};
    job = {row.text({"jobid", "jobidraw"}), row.text({"jobname"}), row.text({"script"})};
    raw_ids_[job.key] = row.text({"jobidraw"});
    std::optional<int64_t> seconds = row.number({"elapsedraw"}, parse_count, "75");
    if (!seconds)
      seconds = row.number(
          {"elapsed"}, [](const std::string& text) { return run::parse_clock(text); }, "1-02:03:04");
    const std::optional<int64_t> status = status_in(row);
    if (!status || (status != 0 && seconds == 0 && row.text({"state"}).starts_with("CANCELLED")))
      return void(++imported_.unfinished);
    if (job.name.ends_with('+'))
      imported_.warnings.insert("sacct has cut some jobs' names short, so predictions will not know them; give it -P");
    job.is_batch_job = true;
    job.submit_line = row.text({"submitline"});
    job.directory = row.text({"workdir"});
    job.run.status = *status;
    job.run.ended_at = row.date({"end", "start", "submit"}, imported_);
    job.run.microseconds = seconds ? std::min<int64_t>(*seconds, INT32_MAX) * 1'000'000 : kUnknown;
    predictor::Task& task = job.run.task;
    const int64_t cpus = std::max<int64_t>(
        count_in(row, {"alloccpus", "ncpus", "reqcpus"}) / count_in(row, {"nnodes", "allocnodes"}), 1);
    task.requested_cpus = parse_bytes(row.text({"alloccpus", "ncpus", "reqcpus"})).value_or(0) > 0 ? cpus : 0;
    task.requested_memory = requested_memory(row, cpus);
    task.requested_seconds =
        run::parse_clock(row.text({"timelimit"})).value_or(parse_count(row.text({"timelimitraw"})).value_or(0) * 60);
  }

  Imported& imported_;
  const std::string cure_ = std::string{"make the file with: "} + kSacctCommand;
  const TableForm form_{
      {"jobid", "jobidraw"}, {"submitline", "jobname", "comment", "workdir"}, cure_.c_str(), is_aligned};
  std::map<std::string, ImportedJob> jobs_;
  std::map<std::string, std::string> raw_ids_;
  std::map<std::string, std::string> scripts_;
  size_t scripts_read_ = 0;
};

}  // namespace

void read_sacct(const std::vector<Source>& sources, Imported& imported) {
  Accounting accounting{imported};
  for (const Source& source : sources) accounting.read(source, sources.size() == 1);
  accounting.finish();
}

}  // namespace sea::history
