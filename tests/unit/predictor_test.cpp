#include <filesystem>
#include <random>

#include "catch.h"
#include "history/learned_policy.h"
#include "history/store.h"
#include "history/stored_order.h"
#include "history/stored_startup.h"
#include "policies/learner/learner.h"
#include "policies/predictor/cascade.h"
#include "policies/predictor/script.h"
#include "policies/predictor/shell.h"
#include "policies/predictor/sketch.h"
#include "support/files.h"

namespace sea::predictor {
namespace {

constexpr int64_t kMiB = 1 << 20;

Run ran(const std::string& script, int64_t memory, int64_t input = 0) {
  Run run{task_for(script, nearest_neighbours())};
  run.task.input_bytes = input * kMiB;
  run.peak_memory = run.footprint = memory * kMiB;
  return run;
}

Prediction expect(const Run& next, const std::vector<Run>& past, int64_t now = 0) {
  Replay replay;
  for (const Run& run : past) replay.add(run);
  return predict(next.task, replay.past(), now, nearest_neighbours());
}

TEST_CASE("only enough recent, successful runs that agree skip the model") {
  const Run usual = ran("fit a", 1000, 100);
  std::vector<Run> past(3, usual);
  CHECK(expect(usual, past).source == Source::history);
  CHECK(expect(usual, past, int64_t{365} * 24 * 3600).source == Source::model);
  CHECK(expect(ran("fit a", 0, 1000), past).source == Source::fused);
  past[1].peak_memory *= 2;
  CHECK(expect(usual, past).source == Source::fused);
  CHECK(expect(usual, past).memory.bound > past[1].peak_memory);
  past[1] = usual;
  past[1].status = 1;
  CHECK(expect(usual, past).source == Source::fused);
  CHECK(expect(usual, {past[1]}).source == Source::none);
}

TEST_CASE("a run that was killed raises the bound and not the estimate") {
  std::vector<Run> past(3, ran("fit a", 1000));
  past.push_back(ran("fit a", 1500));
  past.back().status = 137;
  CHECK(expect(past[0], past).memory.amount == 1000 * kMiB);
  CHECK(expect(past[0], past).memory.bound == 3000 * kMiB);
}

TEST_CASE("a trial on a small input does not bound the job on a far larger one") {
  std::vector past(45, ran("count small", 9, 1));
  for (Run& run : past) run.microseconds = 2'000'000;
  const Prediction large = expect(ran("count large", 0, 300), past);
  CHECK(large.input_growth > 250);
  CHECK(large.memory.bound / kMiB > 2000);
  CHECK(large.memory.bound / kMiB < 2800);
  CHECK(large.microseconds.bound > 300'000'000);
  CHECK(large.microseconds.bound < 600'000'000);
  CHECK(expect(ran("count other", 0, 2), past).input_growth == 1);
  CHECK(expect(ran("count large", 0, 300), {ran("count small", 8000, 1)}).input_growth == 1);  // its own output
  past.push_back(ran("count middling", 10, 200));
  CHECK(expect(ran("count large", 0, 300), past).memory.bound / kMiB < 100);
}

TEST_CASE("the model goes by like scripts, and scales with the input as they did") {
  std::vector<Run> past;
  for (const int64_t input : {10, 40, 160, 640, 20, 80, 320}) {
    past.push_back(ran("sort part" + std::to_string(input), 3 * input, input));
    past.push_back(ran("gzip part" + std::to_string(input), 5, input));
  }
  CHECK(expect(ran("gzip part9", 0, 1280), past).memory.amount / kMiB == 5);
  CHECK(std::abs(level_of(expect(ran("sort part9", 0, 1280), past).memory.amount) - level_of(3840 * kMiB)) < 0.5);
}

TEST_CASE("a long script's runs are told apart by their arguments, and not by their subjects") {
  std::string script;
  for (int line = 0; line < 676; ++line)
    script += std::string{static_cast<char>('a' + line / 26), static_cast<char>('a' + line % 26)} + "()\n";
  const auto trained = [&](int batch, int subject) {
    return ran(script + argument_line("--batch") + argument_line(std::to_string(batch)) +
                   argument_line("sub-" + std::to_string(subject)),
               batch * 10);
  };
  std::vector<Run> past(9);
  for (int subject = 0; subject < 9; ++subject) past[subject] = trained(32 << (subject % 3), subject);
  for (const int batch : {32, 64, 128}) CHECK(expect(trained(batch, 9), past).memory.amount / kMiB == batch * 10);
}

TEST_CASE("a run counts for more if it had the same settings, or the very same input") {
  std::vector<Run> past(3, ran("tool sort in/a.bam", 900));
  past.insert(past.end(), 3, ran("tool index in/b.bam", 9));
  CHECK(expect(ran("tool sort in/b.bam", 0), past).memory.amount / kMiB == 900);

  past.assign(2, ran("fit 1", 900, 100));
  past.insert(past.end(), 4, ran("fit 1", 300, 110));
  CHECK(expect(ran("fit 2", 0, 100), past).memory.amount / kMiB == 900);
}

TEST_CASE("a program that has never run is taken to be like those in its language") {
  const std::vector past{ran("plot.R a", 400),    ran("Rscript table b", 400), ran("count.py c", 30),
                         ran("python3.12 d", 30), ran("trim -Xmx2g e", 1500),  ran("java -jar f.jar", 1500)};
  for (const auto& [script, memory] : {std::pair{"./new.r", 400}, {"env A=1 new.py", 30}, {"java Main", 1500}})
    CHECK(expect(ran(script, 0), past).memory.amount / kMiB == memory);
}

TEST_CASE("the first script in a language is taken to need what its runtime does") {
  std::vector past{ran("align a", 9000), ran("count.py c", 700)};
  CHECK(expect(ran("plot.R a", 0), past).memory.amount / kMiB == 128);
  CHECK(expect(ran("python3\nprint args.r", 0), past).memory.amount / kMiB >= 700);
  CHECK(expect(ran("align plot.R", 0), past).memory.amount / kMiB == 9000);
  past[0].task.sketch = with_words_alone(past[0].task.sketch);
  CHECK(expect(ran("plot.R a", 0), past).memory.amount / kMiB >= 700);
}

TEST_CASE("a script of small tools goes only by others of its kind") {
  std::vector past(5, ran("mkdir out\nassemble --deep reads.gz", 9000));
  const Run unpacking = ran("gunzip reads.gz\nmkdir out", 0);
  CHECK(expect(unpacking, past).memory.amount / kMiB == 4);
  past.push_back(ran("tar xf all.tar", 7));
  CHECK(expect(unpacking, past).memory.amount / kMiB == 7);
  CHECK(expect(ran("mkdir out\nassemble --deep more.gz", 0), past).memory.amount / kMiB == 9000);
}

TEST_CASE("a script goes by one with much the same words, whatever its language or its tools") {
  const std::string steps = "index genome.fa\nalign --threads 8 genome.fa reads.fq out.sam\ncount out.sam counts\n";
  CHECK(expect(ran("qc.sh\n" + steps + "perl qc.pl", 0), {ran("align.sh\n" + steps, 1500)}).memory.amount / kMiB ==
        1500);
  const std::string join = "bash\nawk '{ seen[$1] = $0 } END { print length(seen) }' big.txt > count";
  CHECK(expect(ran(join, 0), {ran(join + "\nsort count", 300), ran("cp a b", 2)}).memory.amount / kMiB == 300);
}

TEST_CASE("a script is of small tools only if the shell runs no other program") {
  for (const std::string script :
       {"job.sh\nmkdir a; cp b a", "gzip\n= -d\n= python.gz", "bash\nset -e\n/bin/cat a \\\n b | grep 'x; y' > c 2>&1",
        "cp a b &> log # don't; go", "for f in *.gz; do N=1 zcat \"$f\"; done",
        "cat <<-'END' > v.yml\npython: it's 3\nEND\nls", "if [ -e a ]; then n=$(wc -l < a); fi"}) {
    CAPTURE(script);
    CHECK(runs_only_small_tools(normalised(script)));
  }
  for (const std::string script : {"",
                                   "#",
                                   "bash\n= job.sh",
                                   "echo done",
                                   "cat a | sort",
                                   "cat a; fit",
                                   "cat a &\nfit",
                                   "cat $(fit)",
                                   "cat `fit`",
                                   "cat \"$(fit)\"",
                                   "cat <(fit)",
                                   "cat a # don't\nfit\ncat 'b'",
                                   "cat 'a\nfit",
                                   "cat <<END\nfit",
                                   "ls; $TOOL a",
                                   "cat <<END\ntext\nEND\nfit",
                                   "ls; eval $line",
                                   "ls; . ./more",
                                   "find\n= .\n= -exec\n= fit",
                                   "ls; A=1 fit",
                                   "ls; bash job",
                                   "ls; /data/run=3/fit",
                                   "ls; ${TOOL:=fit}",
                                   "./bin/cut a",
                                   "job.sh\n= cat",
                                   "ls; if fit; then :; fi",
                                   "python3\ncat = 1\nfit(cat)"}) {
    CAPTURE(script);
    CHECK_FALSE(runs_only_small_tools(normalised(script)));
  }
}

TEST_CASE("runs that an earlier version stored are still told apart by their words") {
  std::vector past{ran("tool sort in", 900), ran("tool index in", 9), ran("tool index in", 9)};
  for (Run& run : past) run.task.sketch = with_words_alone(run.task.sketch);
  CHECK(expect(ran("tool sort in 2", 0), past).memory.amount / kMiB == 900);
  CHECK(expect(ran("tool index in 2", 0), past).memory.amount / kMiB == 9);
}

TEST_CASE("the bound comes to cover nearly all runs, however noisy they are") {
  std::mt19937 random{7};
  std::lognormal_distribution<double> noise{6, 0.7};
  std::vector<Run> past;
  int exceeded = 0;
  for (int index = 0; index < 400; ++index) {
    Run run = ran("align " + std::to_string(index), std::llround(noise(random)));
    const Prediction answer = expect(run, past);
    run.forecasts = answer.forecasts;
    past.push_back(run);
    exceeded += index >= 100 && run.peak_memory > answer.memory.bound ? 1 : 0;
  }
  CHECK(exceeded > 0);
  CHECK(exceeded <= 300 * 7 / 100);
}

// Knows nothing of the history, and says what it is told to.
class BlindModel : public Model {
 public:
  [[nodiscard]] Sketch sketch(std::string_view /*script*/) const override { return {}; }
  [[nodiscard]] std::optional<Guesses> guess(const Task& /*task*/, Past /*past*/) const override {
    return Guesses{{level, 1}, {level, 1}};
  }
  double level = 0;
};

TEST_CASE("the gate learns to do as well as the better of the model and the history") {
  const double noise_in_runs = GENERATE(0.3, 2.0);
  const double noise_in_model = GENERATE(0.1, 3.0);
  std::mt19937 random{19};
  std::normal_distribution<double> noise;
  std::array replays{Replay{Use::both}, Replay{Use::only_history}, Replay{Use::only_model}};
  std::array<double, 3> errors{};
  for (int index = 0; index < 600; ++index) {
    const double level = 30 + index / 3 % 5;
    Run run = ran("job " + std::to_string(index / 3), 0);
    run.peak_memory = bytes_at(level + noise_in_runs * noise(random));
    BlindModel model;
    model.level = level + noise_in_model * noise(random);
    for (size_t way = 0; way < replays.size(); ++way) {
      const Prediction answer = replays[way].next(run, model);
      if (index % 3 > 0) errors[way] += std::abs(level_of(answer.memory.amount) - level_of(run.peak_memory));
    }
  }
  CHECK(errors[0] < 1.03 * std::min(errors[1], errors[2]));
}

TEST_CASE("what no run has measured is not predicted") {
  Run imported = ran("fit a", 100);
  imported.footprint = kUnknown;
  imported.microseconds = 60'000'000;
  for (const size_t count : {1, 3}) {
    const Prediction answer = expect(imported, std::vector<Run>(count, imported));
    CHECK((answer.memory.is_known && !answer.footprint.is_known));
    CHECK(std::abs(answer.microseconds.amount - imported.microseconds) < 10);
    CHECK(answer.microseconds.bound >= imported.microseconds * 3 / 2);
  }
}

TEST_CASE("any damage to a history's file costs only the records that it touches") {
  std::string bytes;
  for (uint64_t id = 1; id <= 3; ++id) bytes += history::encode({.id = id, .run = ran("a", 1)});
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const std::string& damaged :
         {std::string{bytes}.erase(at, 1), std::string{bytes}.replace(at, 1, 1, static_cast<char>(~bytes[at]))}) {
      // The file is read in two pieces, which part near the damage or in the record after it.
      for (const size_t cut : {at, at + 1, at + 2, at + 3, at + 500}) {
        std::vector<history::Record> records;
        std::string_view first = std::string_view{damaged}.substr(0, cut);
        const size_t given = first.size();
        const bool starts_whole = history::decode(first, true, records);
        std::string_view second = std::string_view{damaged}.substr(given - first.size());
        REQUIRE_FALSE((history::decode(second, false, records) && starts_whole));
        REQUIRE(records.size() == 2);
      }
    }
  }
}

TEST_CASE("a history keeps its latest runs in order, each once, in whatever order they came") {
  std::string directory = std::filesystem::temp_directory_path() / "sea-history-XXXXXX";
  REQUIRE(mkdtemp(directory.data()) != nullptr);
  const history::Store store{directory};
  std::vector<history::Record> records;
  for (uint64_t id = 1; id <= kMostRuns + 5; ++id) records.push_back({.id = id, .family = id});
  std::ranges::shuffle(records, std::mt19937{3});
  CHECK_FALSE(store.add_all(records));
  CHECK_FALSE(store.add({.id = 77, .family = 77}));
  CHECK_FALSE(store.add_all({{.id = 99, .family = 0}}));
  CHECK_FALSE(store.add({.id = 2, .family = 2}));
  const history::Store::Contents contents = store.read();
  std::filesystem::remove_all(directory);

  CHECK(contents.warnings.empty());
  REQUIRE(contents.records.size() == kMostRuns);
  for (uint64_t id = 6; const history::Record& record : contents.records) {
    REQUIRE((record.id == id && record.family == (id == 99 ? 0 : id)));
    ++id;
  }
}

TEST_CASE("version 1 of the history opens whole") {
  const history::Store::Contents contents = history::Store{SEA_FORMATS_DIR "/history-v1"}.read();
  CHECK(contents.warnings.empty());
  REQUIRE(contents.records.size() == 3);
  const history::Record& last = contents.records.back();
  CHECK(last.name() == "python3 job.py");
  CHECK(last.run.microseconds > 0);
  CHECK(last.run.footprint == 50 * kMiB);
  CHECK(last.run.peak_memory / kMiB == 356);
  CHECK(std::filesystem::exists(history::Store{SEA_FORMATS_DIR "/history-v1"}.version_1_policy_path(last.family)));
}

TEST_CASE("versions 2 and 3 of the history open whole") {
  const int version = GENERATE(2, 3);
  const history::Store store{SEA_FORMATS_DIR "/history-v" + std::to_string(version)};
  const history::Store::Contents contents = store.read();
  CHECK(contents.warnings.empty());
  REQUIRE(contents.records.size() == 2);
  const history::Record& last = contents.records.back();
  CHECK(history::text_of(last.batch_job) == "7_2");
  CHECK((last.run.peak_memory == 300 * kMiB && last.run.footprint == kUnknown && last.run.microseconds == 90'000'000));
  CHECK(last.run.forecasts[kMemory].reliability > 0);
  CHECK(read_file(store.script_path(last.run.task.identity)) == "sbatch\npython3 fit.py\n");
  const Sketch today = sketch_of("sbatch\npython3 fit.py\n");
  CHECK(last.run.task.sketch == (version == 3 ? today : with_words_alone(today)));
}

TEST_CASE("version 2 of the history's policy opens, with and without its rules on trial") {
  const std::string sample = read_file(SEA_FORMATS_DIR "/history-policy-v2").value_or("");
  const policy::Policy used = history::parse_learned_policy(sample, "sample");
  REQUIRE(used.rules.size() == 4);
  CHECK((used.rules[0].prefetch && used.rules[1].lazy && used.rules[2].action == Action::defer && used.rules[3].early));
  CHECK(policy::parse(learner::with_rules_on_trial(sample), "sample").rules.back().pattern == "bob/scan");
}

TEST_CASE("version 1 of an order of inputs opens whole, and a damaged one keeps its whole lines") {
  const std::string sample = read_file(SEA_FORMATS_DIR "/order-v1").value_or("");
  const mover::InputOrder expected = history::order_of({{"set/2"}, {"set/1"}, {"caf\xe9\n"}});
  REQUIRE(expected.size() == 3);
  CHECK(history::decode_order(sample) == expected);
  CHECK(history::encode(expected) == sample);
  CHECK(history::decode_order(sample + "12 x\n\n-1\n") == expected);
  CHECK(history::decode_order("sea input order 2\n12\n").empty());
  CHECK(history::order_of({{"set/1"}, {"set/2"}}).empty());
}

TEST_CASE("version 1 of a start-up opens whole, and a damaged one keeps its whole steps") {
  using Step = mover::StartupStep;
  const std::string sample = read_file(SEA_FORMATS_DIR "/startup-v1").value_or("");
  mover::Startup expected{{Step::tree, "/base/env"},
                          {Step::loaded, "/base/env/bin/python", {0, 128, 512, 640}},
                          {Step::directory, "/base/env/lib"},
                          {Step::file, "/base/env/lib/caf\xe9\n.py"}};
  CHECK(history::decode_startup(sample) == expected);
  CHECK(history::encode(expected) == sample);
  CHECK(history::decode_startup(sample + std::string{"f/base/../x\0frelative\0", 22}) == expected);
  expected.pop_back();
  CHECK(history::decode_startup(sample.substr(0, sample.size() - 1)) == expected);
}

}  // namespace
}  // namespace sea::predictor
