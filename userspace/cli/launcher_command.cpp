#include "cli/launcher_command.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace sea::cli {
namespace {

// Each list has a space before and after every name. An option in none of them is not understood, and those that
// change how the program is found or started are left out on purpose: --multi-prog, --bcast, --pty, --container,
// --path, --app, --run-path, and whatever a plug-in adds.
struct Grammar {
  std::string_view flags;  // any value is attached
  std::string_view with_value;
  std::string_view with_two_values;
  std::string_view with_directory;
};

constexpr Grammar kSrun{
    " E H I K O Q X Z k l s u v contiguous disable-status exact exclusive hold immediate kill-on-bad-exit label nice "
    "no-allocate no-kill overcommit overlap oversubscribe preserve-env propagate quiet quit-on-interrupt reboot "
    "resv-ports spread-job unbuffered use-min-nodes verbose x11 ",
    " A B C F G J L M N S T W b c d e i m n o p q r t w x accel-bind account acctg-freq bb bbf begin "
    "cluster-constraint clusters comment constraint core-spec cores-per-socket cpu-bind cpu_bind cpu-freq "
    "cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error exclude export "
    "extra-node-info gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input "
    "job-name jobid licenses mail-type mail-user mcs-label mem mem-bind mem_bind mem-per-cpu mem-per-gpu mincpus mpi "
    "msg-timeout network nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node "
    "ntasks-per-socket open-mode output partition power prefer priority profile prolog qos relative reservation "
    "signal slurmd-debug sockets-per-node switches task-epilog task-prolog thread-spec threads threads-per-core time "
    "time-min tmp wait wckey ",
    "", " D chdir "};

constexpr Grammar kOpenMpi{
    " allow-run-as-root bind-to-core bind-to-socket bycore bynode byslot display-allocation display-map display-topo "
    "merge-stderr-to-stdout nolocal nooversubscribe noprefix oversubscribe pernode q quiet report-bindings "
    "show-progress tag-output timestamp-output use-hwthread-cpus v verbose ",
    " H N am bind-to c cpu-list cpu-set cpus-per-proc cpus-per-rank default-hostfile host hostfile machinefile map-by "
    "n np npernode npersocket output-filename ppr prefix rank-by rankfile report-pid rf stdin timeout tune x ",
    " gmca mca ", " wd wdir "};

constexpr Grammar kHydra{
    " disable-auto-cleanup disable-hostname-propagation disable-x enable-x envall genvall l pmi-port prepend-rank "
    "print-all-exitcodes skip-launch-node v verbose ",
    " bind-to bootstrap demux errfile-pattern f gpus-per-proc host hostfile hostlist hosts iface launcher "
    "launcher-exec localhost machinefile map-by membind n np order-nodes outfile-pattern ppn prepend-pattern rmk "
    "topolib usize ",
    " env genv ", " wdir "};

constexpr Grammar kTorchrun{
    " m module no-python standalone ",
    " local-addr local-ranks-filter log-dir master-addr master-port max-restarts monitor-interval nnodes node-rank "
    "nproc-per-node r rdzv-backend rdzv-conf rdzv-endpoint rdzv-id redirects role start-method t tee ",
    "", ""};

constexpr std::array kGrammars{kSrun, kOpenMpi, kHydra, kTorchrun};

bool is_listed(std::string_view list, const std::string& name) {
  return name.find(' ') == std::string::npos && list.find(' ' + name + ' ') != std::string_view::npos;
}

struct LauncherOption {
  std::string name;
  std::optional<std::string> value;
};

// Of several letters after one of srun's dashes, only the last can have a value, and so only that one is given.
LauncherOption split_option(LauncherKind kind, const std::string& word) {
  const bool is_long = word.starts_with("--");
  LauncherOption option{word.substr(is_long ? 2 : 1), {}};
  std::string& name = option.name;
  if (kind == LauncherKind::srun && !is_long) {
    const size_t last = std::min(name.find_first_not_of("EHOQXZlsuv"), name.size() - 1);
    if (last + 1 < name.size()) option.value = name.substr(last + 1);
    name = name.substr(last, 1);
  } else if (const size_t equals = name.find('='); is_long && equals != std::string::npos) {
    option.value = name.substr(equals + 1);
    name.resize(equals);
  }
  if (kind == LauncherKind::torchrun) std::ranges::replace(name, '_', '-');
  return option;
}

// Moves `at` past the option and its values.
std::optional<LauncherOption> take_option(LauncherKind kind, const std::vector<std::string>& words, size_t& at) {
  const Grammar& grammar = kGrammars.at(static_cast<size_t>(kind));
  LauncherOption option = split_option(kind, words[at++]);
  if (is_listed(grammar.flags, option.name)) return option;
  const bool takes_two = is_listed(grammar.with_two_values, option.name);
  if (!takes_two && !is_listed(grammar.with_value, option.name) && !is_listed(grammar.with_directory, option.name))
    return {};
  if (option.value) return takes_two ? std::nullopt : std::optional{option};
  if (at == words.size()) return {};
  option.value = words[at++];
  // Hydra also takes NAME=VALUE as one word.
  if (takes_two && (kind != LauncherKind::hydra || option.value->find('=') == std::string::npos)) ++at;
  return option;
}

}  // namespace

std::optional<LauncherCommand> LauncherCommand::parse(LauncherKind kind, const std::vector<std::string>& words) {
  // A colon starts another program, wherever it stands.
  if (words.empty() || (kind != LauncherKind::torchrun && std::ranges::count(words, ":") > 0)) return {};
  LauncherCommand command{.launcher = {words[0]}, .is_python = kind == LauncherKind::torchrun};
  std::vector<std::string> for_python{"-u"};
  size_t at = 1;
  while (at < words.size() && words[at].size() > 1 && words[at][0] == '-') {
    const size_t first = at;
    if (kind == LauncherKind::srun && words[at] == "--") {
      command.launcher.push_back(words[at++]);
      break;
    }
    const std::optional<LauncherOption> option = take_option(kind, words, at);
    if (!option || at > words.size()) return {};
    const std::string value = option->value.value_or("");
    // The nodes meet in the home directory, and an elastic job's nodes come and go.
    if (option->name == "export" && value != "ALL" && !value.starts_with("ALL,")) return {};
    if (option->name == "nnodes" && value.find(':') != std::string::npos) return {};
    if (is_listed(kGrammars.at(static_cast<size_t>(kind)).with_directory, option->name)) command.directory = value;
    if (option->name == "no-python") command.is_python = false;
    if (kind == LauncherKind::torchrun && is_listed(" m module ", option->name)) {
      for_python = {"-u", "-m"};
    } else {
      command.launcher.insert(command.launcher.end(), &words[first], &words[at - 1] + 1);
    }
  }
  if (at == words.size() || words[at].empty() || words[at][0] == '-') return {};
  command.task.assign(words.begin() + static_cast<ptrdiff_t>(at), words.end());
  if (kind != LauncherKind::torchrun) return command;
  // It refuses the first, and swallows the second.
  if ((!command.is_python && for_python.size() > 1) || (command.task.size() > 1 && command.task[1] == "--")) return {};
  if (!command.is_python) return command;
  command.launcher.emplace_back("--no_python");  // every version knows this spelling
  command.task.insert(command.task.begin(), for_python.begin(), for_python.end());
  return command;
}

}  // namespace sea::cli
