#include "cli/run.h"

#include <unistd.h>

#include <sys/resource.h>
#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/policy_inputs.h"
#include "cli/task_settings.h"
#include "cli/trace.h"
#include "history/history_client.h"
#include "launch/node.h"
#include "launch/signal_sentinel.h"
#include "policies/rules/variables.h"
#include "run/cluster/durations.h"
#include "run/cluster/peer_process.h"
#include "run/job.h"
#include "run/recovery/recovery.h"
#include "run/supervisor.h"
#include "run/trap_support.h"
#include "support/error.h"
#include "support/log.h"
#include "support/units.h"
#include "trace/format/trace_file.h"
#include "trace/in_run/run_tracer.h"

namespace sea::cli {
namespace {

constexpr const char* kFooter = R"(Example:
  sea run --dir /scratch/study --tier /dev/shm:8G -- bash pipeline.sh sub-01

Each option can also be set in a file or a variable; `sea config` lists them. Among those with no option are:
  SEA_LOG         debug, info (default), warning, error or off
  SEA_ENGINE      auto (default), io_uring or threads
  SEA_INTERFACE   The network interface or address by which the nodes of a job reach each other
  SEA_NODES       shared (default), or apart if tasks on different nodes share no file
  SEA_PATIENCE    How long to bear with a failing base (default: 50s)
  SEA_STEP_ASIDE  Programs that must find their files on the base, separated by commas
  SEA_TRAP        off makes Sea step aside for static and Go programs, and not serve them
)";

constexpr std::string_view kAllDirect = "version = 1\n[[rule]]\nglob = \"**\"\naction = \"direct\"\n";

void apply_policy(const policy::Policy& parsed, const Words& command, run::RunDescription& description,
                  void (*tell)(const std::string&) = log::warn, const std::optional<policy::Variables>& given = {}) {
  std::vector<std::string> left_out;
  description.rules =
      policy::compile(parsed, given ? *given : policy::variables_for(command, own_environment()), &left_out);
  for (const std::string& reason : left_out) tell(reason + ". This learned rule is left out.");
  const auto tighten = [](int64_t& cap, int64_t other) {
    cap = cap == 0 || other == 0 ? cap + other : std::min(cap, other);
  };
  tighten(description.caps.bytes, parsed.limits.bandwidth);
  tighten(description.caps.requests, parsed.limits.requests);
  description.sends_large_files_early = !parsed.flush.delay_is_given;
  description.rules_are_learned = parsed.learned;
  description.prefetch_budget = parsed.prefetch.budget;
  description.reads_ahead =
      parsed.prefetch.automatic.value_or(description.reads_ahead && parsed.prefetches_automatically());
  description.has_direct_rule = std::any_of(parsed.rules.begin(), parsed.rules.end(),
                                            [](const policy::Rule& rule) { return rule.action == Action::direct; });
  // Whoever names a cache wants it used.
  description.keeps_reads =
      description.treats_all_as_slow || parsed.prefetch.automatic.value_or(description.keeps_reads);
  description.treats_all_as_slow |= parsed.prefetch.automatic.value_or(false);
  description.has_stable_rule = std::ranges::any_of(parsed.rules, &policy::Rule::stable);
  description.has_leave_rule = std::ranges::count(parsed.rules, Action::leave, &policy::Rule::action) > 0;
  description.has_pack_rule = std::ranges::count(parsed.rules, Action::pack, &policy::Rule::action) > 0;
  description.delay = parsed.flush.delay;
  description.checkpoint = parsed.flush.checkpoint;
  for (const std::string& warning : parsed.warnings) tell(warning);
}

run::Foresight take_advice(const history::HistoryClient& history_client, bool has_policy, const Words& command,
                           run::RunDescription& description) {
  const predictor::Prediction& expected = history_client.prediction();
  run::Foresight foresight{false, name_of(expected.source), expected.memory.bound};
  if (const auto learned = has_policy ? std::nullopt : history_client.learned_policy()) {
    // Inputs gain nothing from a copy if they are on this node already.
    policy::Policy fitted = *learned;
    if (!description.reads_ahead) std::erase_if(fitted.rules, [](const policy::Rule& rule) { return rule.prefetch; });
    // Its rules know only the inputs of one run, so they add to the guesses.
    fitted.prefetch.automatic.reset();
    // A run sees too little to shorten the delay, which is all that keeps short-lived files off the base.
    fitted.flush = {};
    const bool reads_ahead = description.reads_ahead;
    apply_policy(fitted, command, description, log::debug);
    description.reads_ahead = reads_ahead;
    foresight.learned_policy = description.rules_are_remembered = true;
  }
  // A guess from other jobs alone, with nothing to check it by, is not worth the risk of having the job killed.
  // Nor is the bound for a far larger input worth the room that it would take from the files.
  if (expected.memory.is_known && expected.input_growth == 1 &&
      (expected.own_runs > 0 || (expected.similar_runs > 0 && expected.calibrating_runs > 0)))
    run::size_for_job(description.tiers, expected.memory.bound);
  for (const run::TierChoice& tier : description.tiers)
    foresight.memory_budget += tier.sized_by_prediction ? tier.budget : 0;
  description.notes_usage = true;
  return foresight;
}

std::string named_unintercepted() {
  std::string names;
  for (const std::string& name : setting("step-aside").values) names += (names.empty() ? "" : "/") + name;
  std::replace_if(
      names.begin(), names.end(), [](char c) { return c == ',' || c == ':' || c == ' '; }, '/');
  return names;
}

run::JobEnd job_end(const std::string& text) {
  run::JobEnd end = run::JobEnd::of_this_job();
  if (text.empty()) return end;
  const auto limit = run::parse_time_limit(text, setting("time-limit").origin);
  end.limit_to(limit ? time(nullptr) + *limit : run::JobEnd::kNoLimit);
  return end;
}

// With no warning there is no last flush, so nothing waits but what the user's own policy says may wait.
void prepare_for_sudden_death(const std::optional<policy::Policy>& policy, run::RunDescription& description) {
  // Files that live for less than this would only hold up the others, and the job too when it uses their names again.
  constexpr Nanoseconds kDelay = 100 * kMillisecond;
  constexpr Nanoseconds kCheckpoint = 5 * kSecond;
  const bool keeps_delay = policy && policy->flush.delay_is_given;
  if (!keeps_delay) description.delay = std::min(description.delay, kDelay);
  if (!keeps_delay && description.checkpoint == policy::Policy{}.flush.checkpoint) description.checkpoint = kCheckpoint;
  std::string message = "Slurm did not start Sea itself, so a cancelled job can lose what is not yet flushed. ";
  if (!keeps_delay) message += "Files are therefore flushed almost as soon as they are closed. ";
  log::warn(message + "To be safe and fast, end the script with `exec sea run`, or use `srun sea run`");
}

// Sea's own processes have the limits that the job starts with, and could not finish a flush under these.
std::string objection_to_limits() {
  const auto limit = [](auto resource) {
    rlimit found{};
    getrlimit(resource, &found);
    return found;
  };
  if (limit(RLIMIT_AS).rlim_cur < 256 << 20) return "`ulimit -v` is below the 256 MiB that Sea needs";
  if (limit(RLIMIT_DATA).rlim_cur < 256 << 20) return "`ulimit -d` is below the 256 MiB that Sea needs";
  if (limit(RLIMIT_NOFILE).rlim_max < 16) return "`ulimit -n` is below the 16 descriptors that Sea needs";
  return run::objection_to_file_size_limit();
}

bool is_on_this_node(const std::string& base) {
  const auto file_system = file_system_at(base);
  return file_system && file_system->medium != Medium::network;
}

// A copy gains nothing where the files are on this node already.
void fit_to_mounts(const RunPlaces& places, bool has_cache, run::RunDescription& description) {
  const Words& bases = description.bases;
  const Words mounted = network_mounts();
  description.gathers_changes = description.reads_ahead = !std::ranges::all_of(bases, is_on_this_node);
  description.treats_all_as_slow = has_cache;
  description.keeps_reads = description.reads_ahead || has_cache || !mounted.empty();
  description.seeks_software = description.reads_ahead || !mounted.empty();
  // The deepest come first, since a path counts for the first that holds it.
  std::copy_if(mounted.rbegin(), mounted.rend(), std::back_inserter(description.other_mounts),
               [&](const std::string& mount) { return std::ranges::count(bases, mount) == 0; });
  std::error_code error;
  const std::string home = std::filesystem::canonical(variable("HOME"), error);
  if (!error && std::ranges::count(places.directories, run::kEveryNetworkMount) > 0)
    description.dot_files = home + "/.";
}

std::optional<trace::SessionSettings> tracing_for(const RunPlaces& places, const Words& bases, const Words& command) {
  if (places.trace.empty() && setting("trace-backend").source == Setting::option)
    throw Refusal{"--trace-backend needs a file for the trace; add --trace FILE"};
  if (places.trace.empty()) return {};
  const std::string option = setting("trace").origin;
  check_trace_path(places.trace, option);
  if (trace::holds_other_than_trace(places.trace))
    throw Refusal{option + " " + shell_word(places.trace) +
                  ": that file is not a trace, and would be overwritten; name another, or remove it"};
  return trace::SessionSettings{backend_named(places.trace_backend, "--trace-backend"), places.trace, bases, command,
                                run::objection_to_trap().empty()};
}

int run_without_sea(const std::optional<trace::SessionSettings>& tracing, const Words& command) {
  if (tracing) return trace::trace_job(*tracing);
  become_job(command, nullptr);
}

std::unique_ptr<JobObserver> observer_for(std::optional<trace::SessionSettings> tracing, const run::JobStep& step,
                                          const run::MoverSettings& settings) {
  if (!tracing) return std::make_unique<JobObserver>();
  if (!settings.mount.path().empty())
    tracing->output = settings.mount.on_base(std::filesystem::absolute(tracing->output));
  // A launcher gives all its tasks the same options.
  if ((!step.name.empty() || step.spans_nodes) && tracing->output != "/dev/null") {
    std::array<char, HOST_NAME_MAX + 1> node{};
    gethostname(node.data(), node.size() - 1);
    tracing->output += "." + std::string{node.data()} + "." + std::to_string(getpid());
  }
  return trace::trace_run(*tracing, settings.retry_timeout);
}

// Rules that were written for the settings' directories must not drop or alter the files of another.
void check_default_directory(const std::optional<policy::Policy>& policy) {
  const Setting given = setting("dir");
  if (given.values.empty() && !given.lacks_variable) return;
  const std::string cause = given.origin + " names no directory that can be used";
  if (policy && !std::ranges::all_of(policy->rules, &policy::Rule::only_changes_speed))
    throw Refusal{cause + ", and the policy's rules may not suit the working directory; name one with --dir"};
  log::warn(cause + ", so Sea manages the working directory");
}

int run_command(const Words& command) {
  if (command.empty()) throw Refusal{"no command to run; write: sea run [OPTIONS] -- COMMAND..."};
  run::leave_enclosing_run();
  const Setting quiet = setting("quiet");
  if (is_on("quiet") && quiet.source >= std::max(setting("verbose").source, setting("log").source) &&
      log::is_shown(log::Level::info))
    log::choose_level("warning", quiet.origin);
  const Setting named = setting("policy");
  if (named.lacks_variable) log::warn(named.origin + " names no policy, so the job runs without one");
  const auto policy = named.values.empty() ? std::nullopt : std::optional{find_policy(named.text())};
  const RunPlaces places = RunPlaces::of_settings();
  if (places.directories.empty()) check_default_directory(policy);
  return run_job(places, policy, command);
}

}  // namespace

int run_job(const RunPlaces& places, const std::optional<policy::Policy>& policy, const Words& command) {
  Words stable = places.stable;
  run::RunDescription description{run::choose_bases(places.directories, &stable)};
  description.stable_directories = stable;
  description.caps = run::configured_caps();
  description.job = run::batch_job_name();
  const run::CacheChoice cache = places.choose_cache();
  Words passed_over;
  description.tiers = places.choose_tiers(description.bases, passed_over);
  fit_to_mounts(places, !cache.path.empty(), description);
  if (policy) apply_policy(*policy, command, description, log::warn, places.policy_variables);
  description.seeks_software &= description.keeps_reads;
  const run::MountDirectory mount{places.mount, description.bases, description.tiers};
  description.mount = mount.path();
  description.library = preload_library();
  description.program = own_program();
  if (run::objection_to_trap().empty()) description.loader = run::loader_path();
  description.named_unintercepted = named_unintercepted();
  for (const std::string& word : command)
    description.command += (description.command.empty() ? "" : " ") + shell_word(word);
  run::MoverSettings settings{description.tiers,
                              run::engine_choice(),
                              run::retry_timeout(),
                              mount.on_base(places.writable_stats_path()),
                              std::filesystem::path{description.library}.replace_filename(kSentinelName),
                              mount,
                              job_end(places.time_limit)};

  settings.cache = cache;
  settings.site_log = setting("site-log").text();
  if (!settings.site_log.empty()) settings.site_log = std::filesystem::absolute(settings.site_log);
  settings.is_verbose = is_on("verbose") || log::is_shown(log::Level::debug);
  if (const auto for_tasks = TaskSettings::of_run(places, description, cache, policy, command))
    description.task_settings = for_tasks->encode();
  const std::optional<trace::SessionSettings> tracing = tracing_for(places, description.bases, command);
  if (description.tiers.empty() && !mount.path().empty())
    throw Refusal{
        "this node has no directory that can be a tier, and a mount directory needs one; free some room, or name one"};
  if (description.tiers.empty()) {
    std::string message =
        "this node has no directory that can be a tier, so the job runs without Sea; name one with --tier";
    for (const std::string& reason : passed_over) message += "\n  " + reason;
    log::warn(message);
    return run_without_sea(tracing, command);
  }
  if (const std::string why = objection_to_limits(); !why.empty() && mount.path().empty()) {
    log::warn(why + ". The job runs without Sea");
    return run_without_sea(tracing, command);
  }
  mount.move_working_directory();
  run::JobStep step = run::JobStep::of_this_task();
  step.has_other_nodes &= !run::are_nodes_apart();
  description.spans_nodes = step.spans_nodes;
  const bool is_unwarned = run::may_be_killed_unwarned();  // of this process, and not of a supervisor that it forks
  const std::unique_ptr<JobObserver> observer = observer_for(tracing, step, settings);
  run::StepMembers members;
  if (const auto status = run::join_step(step, description, settings.sentinel_program, command, members, *observer))
    return *status;
  run::PeerProcess peers = run::PeerProcess::meet(step, description, settings.retry_timeout);
  if (description.company == view::Company::through_base)
    apply_policy(policy::parse(kAllDirect, ""), command, description);

  const auto history_client = places.no_history ? std::nullopt : history::HistoryClient::consult(command);
  if (history_client) {
    settings.foresight = take_advice(*history_client, policy.has_value() || step.spans_nodes || description.spans_nodes,
                                     command, description);
    settings.tiers = description.tiers;
    settings.startup = history_client->startup();
    settings.input_order = history_client->input_order();
    settings.remember = std::bind_front(&history::HistoryClient::remember, &*history_client);
  }
  if (is_unwarned) prepare_for_sudden_death(policy, description);

  Words tiers = places.tiers.empty() ? run::usual_tiers() : Words{};
  for (const run::TierChoice& tier : description.tiers) tiers.push_back(tier.path);
  run::mention_dead_runs(tiers);
  for (const std::string& doubt : run::doubts_about(description.tiers, description.bases)) log::warn(doubt);
  return run::supervise(description, settings, command, std::move(members), std::move(peers), *observer);
}

void add_run(Command& sea) {
  Command& command = sea.subcommand("run", "Run a job: sea run [OPTIONS] -- COMMAND...");
  command.setting("dir", "DIR", kDirHelp);
  command.setting("tier", "DIR[:SIZE]", kTierHelp);
  command.setting("stable", "DIR", "No other job changes or locks anything in here during the run");
  command.setting("cache", "DIR[:SIZE]", "Keep inputs here, on this node, for your later runs");
  command.setting("mount", "DIR", "An empty directory in which the job sees the managed one");
  command.setting("policy", "FILE|PRESET", "Rules for what is flushed, and when");
  command.setting("stats", "FILE", "Write the summary here as JSON");
  command.setting("trace", "FILE", "Record what the job does with its files, for `sea report`");
  command.setting("trace-backend", "auto|ebpf|preload", kBackendHelp);
  command.setting_flag("--no-history", "history", "off", "Neither use the history of runs nor add to it");
  command.setting("time-limit", "DURATION",
                  "When the job will be stopped, as in 90m or 1:30:00 (default: ask the scheduler)");
  command.setting_flag("-q,--quiet", "quiet", "on", "No summary and no progress; only warnings and errors");
  command.setting_flag("-v,--verbose", "verbose", "on", "Add all the run's figures to the summary");
  const Words& job = command.job();
  command.starts_job();
  command.footer(kFooter);
  command.does([&] { return run_command(job); });
}

}  // namespace sea::cli
