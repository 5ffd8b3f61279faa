#include "run/cluster/launchers.h"

#include <algorithm>
#include <array>
#include <optional>
#include <sstream>
#include <vector>

#include <unistd.h>
#include "launch/node.h"
#include "run/cluster/ancestors.h"
#include "run/cluster/scheduler.h"
#include "support/files.h"
#include "support/processes.h"

namespace sea::run {
namespace {

// The variables that a launcher gives each task. It has no variable for what is left empty.
struct Launcher {
  const char* rank = "";
  const char* tasks = "";
  const char* tasks_here = "";
  const char* nodes = "";
  const char* step = "";
  // Other launchers, and wrapper scripts, set these variables too, for programs that expect them.
  bool is_imitated = false;
};

constexpr std::array kLaunchers{
    Launcher{.tasks = "SLURM_STEP_NUM_TASKS", .nodes = "SLURM_STEP_NUM_NODES", .step = "SLURM_STEP_ID"},
    Launcher{.rank = "FLUX_TASK_RANK", .tasks = "FLUX_JOB_SIZE", .nodes = "FLUX_JOB_NNODES", .step = "FLUX_JOB_ID"},
    Launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "", "PMIX_NAMESPACE"},
    // Hydra. It gives no size under -pmi-port, and only Intel's names the step.
    Launcher{"MPI_LOCALRANKID", "PMI_SIZE", "MPI_LOCALNRANKS", "", "I_MPI_HYDRA_UUID"},
    Launcher{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},  // mpirun_rsh
    Launcher{"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_SIZE"},     // jsrun
    Launcher{"LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "", "", true},               // torchrun
    Launcher{"PALS_RANKID", "", "PALS_LOCAL_SIZE", "", "PALS_APID", true},
    Launcher{"ALPS_APP_PE", "", "", "", "ALPS_APP_ID", true},  // aprun
    // Its server knows the sizes, but Open MPI 4 cannot start in a rank that has already connected to it once.
    Launcher{"PMIX_RANK", "", "", "", "PMIX_NAMESPACE", true},
    Launcher{"PMI_RANK", "PMI_SIZE", "PMI_LOCAL_SIZE", "", "", true},
    Launcher{"PMI_ID", "", "", "", "PMI_PORT", true},
    Launcher{"MPIRUN_RANK", "MPIRUN_NPROCS", "", "", "MPIRUN_ID", true},
};

int64_t number_from(const char* name) { return std::max(std::strtoll(variable(name).c_str(), nullptr, 10), 0LL); }

// What one launcher says. A number that it does not give is 0.
struct Layout {
  const Launcher* launcher;
  const char* mark;  // a variable that it has set
  int64_t tasks;
  int64_t tasks_here;
  int64_t nodes;
  std::string step;  // the same on all its nodes

  [[nodiscard]] bool is_complete() const { return tasks == 1 || (tasks > 0 && (tasks_here > 0 || nodes > 0)); }
  [[nodiscard]] bool fits_this_node() const { return tasks == 1 || nodes == 1 || (tasks > 0 && tasks_here >= tasks); }
  [[nodiscard]] bool may_have_company() const { return tasks != 1 && tasks_here != 1 && (nodes == 0 || tasks > nodes); }
};

// MPICH's Hydra starts a proxy on each node, and tells them all the address at which it listens.
std::string hydra_address(const char* mark) {
  std::istringstream words{read_file(proc_path(process_that_set(mark), "/cmdline")).value_or("")};
  std::string address;
  for (std::string word, last; std::getline(words, word, '\0'); last = word) {
    if (last == "--control-port" || last == "--pgid") address += word + ' ';
  }
  return address;
}

std::string step_of(const Launcher& launcher) {
  const std::string_view rank = launcher.rank;
  // The workers of one torchrun have the address of its store in common.
  if (rank == "LOCAL_RANK" && !variable("MASTER_ADDR").empty())
    return variable("MASTER_ADDR") + ':' + variable("MASTER_PORT") + ' ' + variable("TORCHELASTIC_RESTART_COUNT");
  const std::string named = variable(launcher.step);
  return named.empty() && rank == "MPI_LOCALRANKID" ? hydra_address(launcher.rank) : named;
}

std::optional<Layout> layout_from(const Launcher& launcher) {
  const std::array marks{launcher.rank, launcher.tasks_here, launcher.nodes};
  const auto* mark = std::ranges::find_if(marks, [](const char* name) { return !variable(name).empty(); });
  if (mark == marks.end()) return {};
  // Scripts for one GPU often set this alone, which torchrun never does.
  if (std::string_view{*mark} == "LOCAL_RANK" && variable(launcher.tasks).empty()) return {};
  Layout layout{&launcher,
                *mark,
                number_from(launcher.tasks),
                number_from(launcher.tasks_here),
                number_from(launcher.nodes),
                step_of(launcher)};
  // A Slurm job that was submitted from a step inherits that step's variables.
  if (const int64_t in_job = number_from("SLURM_JOB_NUM_NODES"); in_job > 0 && &launcher == kLaunchers.data())
    layout.nodes = std::min(layout.nodes, in_job);
  return layout;
}

// Launchers nest, as when srun starts one torchrun on each node, so every one of them counts.
std::vector<Layout> layouts_of_this_task() {
  std::vector<Layout> found;
  for (const Launcher& launcher : kLaunchers) {
    if (const auto layout = layout_from(launcher)) found.push_back(*layout);
  }
  // A launcher can set two kinds of variables, of which one gives the sizes and the other names the step.
  for (auto vague = found.begin(); vague != found.end();) {
    const auto same = std::ranges::find_if(found, [&](const Layout& other) {
      return other.is_complete() && (vague->tasks == 0 || vague->tasks == other.tasks);
    });
    const bool is_repeated = vague->launcher->is_imitated && !vague->is_complete() && same != found.end();
    if (is_repeated && same->step.empty() && process_that_set(same->mark) == process_that_set(vague->mark))
      same->step = vague->step;
    vague = is_repeated ? found.erase(vague) : std::next(vague);
  }
  return found;
}

// blaunch, pbsdsh and `qrsh -inherit` tell a task nothing about the others. The scheduler also tracks each task by
// itself, and may kill what it leaves running, so none of them can keep a supervisor for the rest.
bool is_task_of_remote_shell() {
  // PBS numbers the job's own script 1, and writes the other numbers in hexadecimal.
  const bool by_pbs = std::strtoull(variable("PBS_TASKNUM").c_str(), nullptr, 16) > 1 ||
                      number_from("PBS_NODENUM") > 0 || number_from("PBS_VNODENUM") > 0;
  // Grid Engine has active_jobs/JOB.INDEX for a job, and a directory below that for each task.
  const std::string spool = variable("SGE_JOB_SPOOL_DIR");
  constexpr std::string_view kJobs = "active_jobs/";
  const size_t jobs = spool.rfind(kJobs);
  const bool by_grid_engine = jobs != std::string::npos && spool.find('/', jobs + kJobs.size()) < spool.size() - 1;
  return by_pbs || by_grid_engine || !variable("LSF_PM_TASKID").empty();
}

// Of launchers that nest, the outermost one that spans nodes has started a task on each.
JobStep::Roster roster_from(const std::vector<Layout>& layouts) {
  for (const Layout& layout : layouts) {
    if (layout.fits_this_node() || !layout.is_complete() || layout.step.empty()) continue;
    const std::string node = layout.launcher == kLaunchers.data() ? variable("SLURM_NODEID") : "";
    return {std::string{layout.mark} + ' ' + layout.step + ' ' + batch_job_id() + ' ' + variable("SLURM_CLUSTER_NAME") +
                ' ' + variable("SLURM_RESTART_COUNT"),
            node.empty() ? boot_id() + std::to_string(getpid()) : node, layout.nodes > 0 ? 1 : layout.tasks_here,
            layout.nodes > 0 ? layout.nodes : layout.tasks};
  }
  return {};
}

}  // namespace

JobStep JobStep::of_this_task() {
  const std::vector<Layout> layouts = layouts_of_this_task();
  JobStep step{.roster = roster_from(layouts)};
  step.spans_nodes = step.has_other_nodes =
      is_task_of_remote_shell() || !std::ranges::all_of(layouts, &Layout::fits_this_node);
  const auto is_real_company = [](const Layout& layout) {
    return !layout.launcher->is_imitated && layout.may_have_company();
  };
  // Each task's own wrapper may have set the imitated variables, which would then tell the tasks apart.
  const bool has_real_company = std::ranges::any_of(layouts, is_real_company);
  for (const Layout& layout : layouts) {
    if (!layout.may_have_company() || (has_real_company && !is_real_company(layout))) continue;
    const std::string id = variable(layout.launcher->step);
    step.name.append(layout.mark).append(1, ' ').append(id).append(1, ' ');
    const pid_t launcher = process_that_set(layout.mark);
    if (id.empty()) step.launcher += std::to_string(launcher) + ' ';
    // The search has ended at the top of a container, whose processes cannot share a run with another's.
    step.spans_nodes |= launcher <= 1;
  }
  // Nodes can share a kernel, as the containers of a test cluster do.
  if (!step.name.empty()) step.name += batch_job_id() + ' ' + variable("SLURMD_NODENAME");
  return step;
}

}  // namespace sea::run
