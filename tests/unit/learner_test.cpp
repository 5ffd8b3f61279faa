#include "policies/learner/learner.h"

#include <random>

#include "catch.h"
#include "policies/learner/digits.h"
#include "policies/presets/presets.h"
#include "policies/rules/variables.h"
#include "support/error.h"
#include "trace/policy_input/observations.h"

namespace sea::learner {
namespace {

using trace::Role;
using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

constexpr uint64_t kMebibyte = 1 << 20;

// A traced job in /base.
struct Run {
  trace::Analysis analysis;

  explicit Run(const Words& command = {"job"}, const Environment& environment = {}) {
    analysis.beginning = {.command = command, .bases = {"/base"}};
    for (const auto& [name, value] : environment) analysis.variables.push_back({name, value});
  }
  Run& uses(Role role, const Words& paths, uint64_t size = kMebibyte, uint64_t read = 0) {
    for (const std::string& path : paths) {
      analysis.files.push_back({.path = "/base/" + path,
                                .traffic = {read},
                                .size = size,
                                .first_use = std::ssize(analysis.files),
                                .ranges_read = {{0, read}},
                                .opens = 1,
                                .role = role,
                                .managed = true});
    }
    return *this;
  }
  Run& reads(const Words& paths, uint64_t size = kMebibyte) { return uses(Role::input, paths, size, size); }
  Run& keeps(const Words& paths, uint64_t size = kMebibyte) { return uses(Role::output, paths, size); }
  Run& deletes(const Words& paths, uint64_t size = kMebibyte) { return uses(Role::temporary, paths, size); }
  Run& vacates(const std::string& path, bool is_directory = false) {
    analysis.passing_names.push_back({"/base/" + path, is_directory});
    return *this;
  }
  Run& lists(const std::string& path) {
    analysis.directories.push_back({.path = "/base/" + path, .listings = 1});
    return *this;
  }
};

LearnedPolicy learned_from(const std::vector<Run>& runs) {
  Observations seen;
  for (const Run& run : runs) observe(seen, "trace", run.analysis);
  return learn(std::move(seen));
}

// A policy, as a later job gets it.
struct Applied {
  std::string text;
  policy::Policy parsed;
  std::vector<RuleWord> program;

  explicit Applied(std::string_view policy, const Words& command = {"job"}, const Environment& environment = {})
      : text{policy},
        parsed{policy::parse(text, "learned")},
        program{policy::compile(parsed, policy::variables_for(command, environment))} {}
  explicit Applied(const std::vector<Run>& runs, const Words& command = {"job"}, const Environment& environment = {})
      : Applied{learned_from(runs).text, command, environment} {}

  [[nodiscard]] Decision operator[](std::string_view path) const { return decision_for(program, path); }

  void fetches(const Words& wanted, const Words& others) const {
    check(wanted, others, [](const Decision& decision) { return decision.prefetch; });
  }
  void gives(Action action, const Words& wanted, const Words& others) const {
    check(wanted, others, [&](const Decision& decision) { return decision.action == action; });
  }

 private:
  void check(const Words& wanted, const Words& others, const std::function<bool(const Decision&)>& test) const {
    for (const Words* paths : {&wanted, &others}) {
      for (const std::string& path : *paths) {
        INFO(text << "\npath: " << printable(path));
        CHECK(test((*this)[path]) == (paths == &wanted));
      }
    }
  }
};

Words numbered(const std::string& start, int first, int last, int step = 1) {
  Words paths;
  for (int number = first; number <= last; number += step) paths.push_back(start + std::to_string(number));
  return paths;
}

std::string random_text(std::mt19937& random, std::string_view alphabet, size_t length) {
  std::string text;
  while (text.size() < length) text += alphabet[random() % alphabet.size()];
  return text;
}

TEST_CASE("one subject's trace serves the next, however the job is told which") {
  struct Way {
    Words first, second;
    Environment first_environment, second_environment;
  };
  const Way way = GENERATE(values<Way>({
      {{"job", "sub-01"}, {"job", "sub-12"}},
      {{"job", "-n", "2", "01"}, {"job", "-n", "4", "12"}},
      {{"job", "--subject=sub-01"}, {"job", "--subject=sub-12"}},
      {{"job", "./raw/sub-01/"}, {"job", "raw/sub-12"}},
      {{"job", "/base/raw/sub-01/"}, {"job", "/elsewhere/raw/sub-12"}},
      {{"job"}, {"job"}, {{"WHO", "sub-01"}, {"THREADS", "1"}}, {{"WHO", "sub-12"}}},
      {{"job"}, {"job"}, {{"SLURM_ARRAY_TASK_ID", "1"}}, {{"SLURM_ARRAY_TASK_ID", "12"}}},
  }));
  Run run{way.first, way.first_environment};
  run.reads({"raw/sub-01/ses-01/sub-01_run-1.nii", "raw/sub-01/ses-01/sub-01_run-2.nii", "template.nii"});
  Applied({run}, way.second, way.second_environment)
      .fetches({"raw/sub-12/ses-01/sub-12_run-1.nii", "raw/sub-12/ses-01/sub-12_run-2.nii", "template.nii"},
               {"raw/sub-01/ses-01/sub-01_run-1.nii", "raw/sub-12/ses-01/sub-12_unused.nii",
                "raw/sub-12/ses-01/sub-12_run-3.nii", "raw/sub-112/ses-01/sub-112_run-1.nii"});
}

TEST_CASE("the neighbours of a file that an argument names are not fetched for another subject") {
  const std::string start = GENERATE("", "/base/");
  Applied({Run{{"job", start + "raw/sub-01/t1.nii"}}.reads({"raw/sub-01/t1.nii", "raw/sub-01/t1.json", "atlas"})},
          {"job", start + "raw/sub-02/t1.nii"})
      .fetches({"atlas"}, {"raw/sub-01/t1.nii", "raw/sub-01/t1.json"});
}

TEST_CASE("inputs are fetched in order of first use, and only in part if little of them is read") {
  const Applied applied{{Run{}.reads({"z/1", "a/1", "a/3"}).uses(Role::input, {"a/2", "huge"}, kMebibyte, 348)}};
  applied.fetches({"z/1", "a/1", "a/3", "a/2", "huge"}, {"a/4"});
  CHECK(applied.parsed.rules[applied["a/1"].rule].ranges.empty());
  for (const char* path : {"a/2", "huge"})
    CHECK(applied.parsed.rules[applied[path].rule].ranges == std::vector<RuleWord>{0, 4});
  CHECK(applied["z/1"].rule < applied["a/1"].rule);
  CHECK(Applied{{Run{}.uses(Role::input, {"a", "b"}, kMebibyte, 348)}}.parsed.prefetches_automatically());
}

TEST_CASE("a series is continued only where the job found it by listing") {
  Applied{{Run{}.reads(numbered("in/", 0, 38, 2)).lists("in")}}.fetches({"in/0", "in/52"}, {"in/1", "in/37", "in/a2"});
  Applied{{Run{}.reads(numbered("in/", 1, 25))}}.fetches(numbered("in/", 1, 25), {"in/0", "in/26"});
  Applied{{Run{}.reads(numbered("in/", 40, 59)).lists("in")}}.fetches({"in/40", "in/59"}, {"in/39", "in/60"});
}

TEST_CASE("a glob for some numbers matches those and no others") {
  std::mt19937 random{1};
  for (int round = 0; round < 30; ++round) {
    const Words all = numbered("", 0, 130);
    Numbers chosen{all[round]};
    for (const std::string& number : all) {
      if (static_cast<int>(random() % 30) < round) chosen.insert(number);
    }
    const Applied applied{"[[rule]]\nprefetch = true\nglob = '" + glob_for_exactly(chosen) + "'"};
    for (const std::string& number : all) REQUIRE(applied[number].prefetch == chosen.contains(number));
  }
}

TEST_CASE("several traces show what is common and what a number means") {
  Applied{{Run{}.reads({"atlas", "raw/anna", "raw/s1"}), Run{}.reads({"atlas", "raw/ben", "raw/s2"})}}.fetches(
      {"atlas"}, {"raw/anna", "raw/ben", "raw/s1", "raw/s2"});
  Applied({Run{{"job", "1"}}.reads({"site-1/sub-1"}), Run{{"job", "2"}}.reads({"site-1/sub-2"})}, {"job", "3"})
      .fetches({"site-1/sub-3"}, {"site-3/sub-3", "site-1/sub-1"});
}

TEST_CASE("names that pass are deferred beside those that stay") {
  const Applied applied{{Run{}
                             .keeps({"out/a.nii", "out/step-3.nii"})
                             .deletes({"out/a.done", "out/step-1.nii", "out/step-2.nii", "out/stage/x"})
                             .vacates("out/a.nii.part")
                             .vacates("out/stage", true)}};
  applied.gives(Action::defer, {"out/b.done", "out/b.nii.part", "out/step-2.nii", "out/stage", "out/stage/y/z"},
                {"out", "out/b.nii", "out/step-3.nii"});
  CHECK(applied.parsed.flush.delay == 0);
}

TEST_CASE("one random name stands for the next") {
  constexpr std::string_view kMktemp = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  constexpr std::string_view kPython = "abcdefghijklmnopqrstuvwxyz0123456789_";
  std::mt19937 random{2};
  const auto some = [&](std::string_view alphabet, size_t length) { return random_text(random, alphabet, length); };
  const auto hex = [&](size_t length) { return some("0123456789abcdef", length); };
  const auto digits = [&](size_t length) { return some("0123456789", length); };
  const std::vector<std::function<std::string()>> makers{
      [&] { return "tmp." + some(kMktemp, 10); },
      [&] { return "result.nii." + some(kMktemp, 6); },
      [&] { return ".result.nii." + some(kMktemp, 6); },
      [&] { return "tmp" + some(kPython, 8); },
      [&] { return "fit_" + some(kPython, 8) + ".nii"; },
      [&] { return "result." + digits(3 + random() % 4) + ".nii"; },
      [&] { return hex(8) + '-' + hex(4) + '-' + hex(4) + '-' + hex(4) + '-' + hex(12) + ".nii"; },
      [&] { return "2026" + digits(4) + '-' + digits(6); },
      [&] { return "_0x" + hex(32) + "_unfinished.json"; },
  };
  for (int round = 0; round < 20; ++round) {
    for (const auto& make : makers) {
      const Words kept{"out/result.nii", "out/_0x" + hex(32) + ".json"};
      const std::string first = "out/" + make();
      const std::string next = "out/" + make();
      Applied{{Run{}.keeps(kept).deletes({first})}}.gives(Action::defer, {next}, kept);
      Applied{{Run{}.keeps(kept).deletes({first + "/a"}).vacates(first, true)}}.gives(Action::defer,
                                                                                      {next, next + "/b"}, kept);
    }
  }
}

TEST_CASE("the delay stays for files that are written again and again") {
  Run run;
  run.keeps({"log"}).analysis.files[0].opens_to_write = 500;
  CHECK(Applied{{run}}.parsed.flush.delay > 0);
}

TEST_CASE("large files get their size, and are evicted if nothing reads them again") {
  const Applied applied{{Run{}
                             .reads({"raw/a"}, 300 * kMebibyte)
                             .keeps({"out/big-1.nii"}, 500 * kMebibyte)
                             .uses(Role::intermediate, {"out/mean.nii"}, 100 * kMebibyte)
                             .keeps({"out/notes"})
                             .deletes({"work/z.nii"}, 200 * kMebibyte)
                             .deletes({"work/mask.nii"})}};
  applied.gives(Action::move, {"raw/a", "out/big-2.nii"}, {"out/mean.nii", "out/notes"});
  applied.gives(Action::defer, {"work/z.nii", "work/mask.nii"}, {});
  for (const auto& [path, size] : std::map<std::string, int64_t>{
           {"out/big-2.nii", 500}, {"out/mean.nii", 100}, {"work/z.nii", 200}, {"work/mask.nii", 0}, {"out/notes", 0}})
    CHECK(applied[path].expected_size == size << 20);
}

TEST_CASE("scratch and pack are only suggested, with what they would save") {
  const Applied applied{{Run{}.uses(Role::intermediate, {"work/a", "work/b"}).keeps(numbered("out/", 1, 300), 1024)}};
  CHECK(applied.parsed.rules.empty());
  for (const char* text : {"2 files (2.0 MiB)", "# action = \"scratch\"", "300 files (300 KiB)", "# action = \"pack\""})
    CHECK(applied.text.find(text) != std::string::npos);
}

TEST_CASE("a doubtful trace gets a warning") {
  Run run;
  CHECK(learned_from({run}).warnings.size() == 1);
  CHECK(learned_from({run.keeps({"a"})}).warnings.empty());
  run.analysis.warning = "cut";
  run.analysis.lost_events = 3;
  run.analysis.exit_status = 1;
  CHECK(learned_from({run}).warnings.size() == 3);
}

TEST_CASE("syntax in a name matches only itself") {
  const Words odd{"a*", "{b,c}", "[d]", "${HOME}", "e\\f", "'g\"", " h ", "!i", "~/j", "k\n[[rule]]", "l\xff", "é"};
  for (const std::string& name : odd) Applied{{Run{}.reads({name})}}.fetches({name}, {"ab", "b", "d", "h", "j", "ef"});
}

TEST_CASE("whatever the traces, the policy is short, compiles and drops nothing") {
  const Words pieces{"a",    "sub-", "01", "7",        "tmp",    "x9Kq2Z", ".nii", ".",  "_",    " ",
                     "*",    "**",   "?",  "[",        "]",      "{",      "}",    ",",  "${1}", "$",
                     "\\",   "'",    "\"", "'''",      "#",      "\n",     "\r",   "\t", "\x7f", "\xff",
                     "\xc3", "é",    "!",  "\xc2\x85", "\u2028", "\ufeff", "~",    "=",  "--o=", std::string(90, 'w')};
  for (unsigned seed = 0; seed < 150; ++seed) {
    std::mt19937 random{seed};
    const auto name = [&] {
      std::string text;
      for (size_t count = 1 + random() % 4; count > 0; --count) text += pieces[random() % pieces.size()];
      return text.find_first_not_of('.') == std::string::npos ? "dot" : text;
    };
    const Words common{name(), name(), name()};
    const auto path = [&] {
      std::string text;
      for (size_t depth = random() % 4; depth > 0; --depth) text += common[random() % common.size()] + '/';
      return text + name();
    };
    std::vector<Run> runs;
    for (size_t count = 1 + random() % 2; count > 0; --count) {
      Run& run =
          runs.emplace_back(Words{name(), common[0], path(), name()}, Environment{{"V", name()}, {name(), "01"}});
      for (size_t files = random() % 50; files > 0; --files) {
        const uint64_t size = uint64_t{1} << random() % 34;
        run.uses(static_cast<Role>(random() % 4), {path()}, size, size >> random() % 3);
        if (random() % 4 == 0) run.vacates(path(), random() % 2 == 0);
      }
    }
    const Applied applied{runs, {name(), path(), ""}, {{"V", name()}}};
    INFO("seed " << seed << '\n' << applied.text);
    CHECK(applied.parsed.warnings.empty());
    CHECK(applied.parsed.rules.size() <= kMostRules);
    CHECK(applied.text.size() < 16'000);
    for (const policy::Rule& rule : applied.parsed.rules) CHECK(rule.action <= Action::defer);
  }
}

TEST_CASE("presets compile without variables, drop nothing, and flush the tools' results") {
  for (const policy::Preset& preset : policy::presets()) {
    const Applied applied{preset.text};
    for (const policy::Rule& rule : applied.parsed.rules) CHECK(rule.action != Action::scratch);
    applied.gives(Action::flush,
                  {"out/sub-01/anat/sub-01_desc-preproc_T1w.nii.gz", "a.feat/filtered_func_data.nii.gz",
                   "a.feat/mc/prefiltered_func_data_mcf.par", "s.results/stats.s+tlrc.HEAD", "bert/mri/aseg.mgz",
                   "glm/beta_0001.nii", "results/all.vcf"},
                  {});
  }
  const auto preset = [](std::string_view name) {
    return Applied{std::ranges::find(policy::presets(), name, &policy::Preset::name)->text};
  };
  preset("fmriprep").gives(Action::defer, {"work/a", "w/fmriprep_24_1_wf/a/b"}, {"fmriprep/sub-01.html"});
  preset("fsl").gives(Action::defer, {"a.feat/prefiltered_func_data_st.nii.gz", "brain_tmp_premask.nii.gz"}, {});
  preset("afni").gives(Action::defer, {"s.results/rm.epi.min.r01+tlrc.BRIK", "s.results/Segsy/a"}, {"norm.nii"});
  preset("spm").gives(Action::defer, {"glm/ResI_0001.nii"}, {"glm/Res_0001.nii"});
  preset("freesurfer").gives(Action::defer, {"bert/mri/tmp.mri_nu_correct.mni.547/nu0.mnc"}, {});
  preset("freesurfer").gives(Action::direct, {"bert/scripts/IsRunning.lh+rh"}, {"bert/scripts/recon-all.log"});
  preset("snakemake").gives(Action::direct, {".snakemake/locks/0.input.lock"}, {});
}

}  // namespace
}  // namespace sea::learner
