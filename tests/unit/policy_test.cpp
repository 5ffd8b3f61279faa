#include "policies/rules/policy.h"

#include <fnmatch.h>
#include <regex.h>

#include <initializer_list>
#include <random>

#include "catch.h"
#include "support/error.h"
#include "support/files.h"

namespace sea::policy {
namespace {

using Texts = std::initializer_list<std::string_view>;

std::string rule_text(const std::string& key, std::string_view pattern) {
  return "[[rule]]\n" + key + " = '" + std::string{pattern} + "'\naction = 'scratch'\n";
}
std::string glob(std::string_view pattern) { return rule_text("glob", pattern); }
std::string regex(std::string_view pattern) { return rule_text("regex", pattern); }

std::string times(size_t count, std::string_view text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::vector<RuleWord> program_of(const std::string& text, const Variables& variables = {}) {
  return compile(parse(text, "p.toml"), variables);
}

void check_rule(const std::string& text, Texts matching, Texts others, const Variables& variables = {}) {
  const auto program = program_of(text, variables);
  for (const std::string_view path : matching) {
    INFO(text << "should match " << printable(path));
    CHECK(decide(program, path) == Action::scratch);
  }
  for (const std::string_view path : others) {
    INFO(text << "should not match " << printable(path));
    CHECK(decide(program, path) == Action::flush);
  }
}

void check_refused(const std::string& text, int line, Texts words, const Variables& variables = {}) {
  std::string message = "accepted";
  try {
    program_of(text, variables);
  } catch (const Refusal& refusal) {
    message = refusal.what();
  }
  INFO(printable(text.substr(0, 200)) << "\n" << message);
  CHECK(message.starts_with("p.toml:" + std::to_string(line) + ": "));
  CHECK(message.find("; ") != std::string::npos);
  CHECK(message.find('\n') == std::string::npos);
  for (const std::string_view word : words) CHECK(message.find(word) != std::string::npos);
}

Variables with_x(const std::string& value) { return {.environment = {{"X", value}}}; }

std::string sample() { return read_file(SEA_FORMATS_DIR "/policy-v1.toml").value_or(""); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_{seed} {}
  size_t below(size_t limit) { return engine_() % limit; }
  std::string pick(Texts choices) { return std::string{choices.begin()[below(choices.size())]}; }
  std::string row(size_t longest, Texts choices) {
    std::string text;
    for (size_t left = 1 + below(longest); left > 0; --left) text += pick(choices);
    return text;
  }

 private:
  std::mt19937 engine_;
};

using Names = std::vector<std::string>;

std::string joined(const Names& names) {
  std::string path;
  for (const std::string& name : names) path += (path.empty() ? "" : "/") + name;
  return path;
}

// What a glob without braces means, with the C library matching each name.
bool fnmatch_names(std::span<const std::string> pattern, std::span<const std::string> path) {
  if (pattern.empty() || path.empty()) return pattern.empty() && path.empty();
  if (pattern[0] != "**") {
    return fnmatch(pattern[0].c_str(), path[0].c_str(), 0) == 0 && fnmatch_names(pattern.subspan(1), path.subspan(1));
  }
  return pattern.size() == 1 || fnmatch_names(pattern.subspan(1), path) || fnmatch_names(pattern, path.subspan(1));
}

Names random_glob(Dice& dice) {
  Names names(1 + dice.below(3));
  for (std::string& name : names) {
    name = dice.row(3, {"a", "b", "a.", "*a", "?", "[ab]", "[!a]", "[+-a]", "[]a]", "[[:alpha:]-]", "\\*"});
    if (dice.below(3) == 0) name += '*';
    if (dice.below(4) == 0) name = dice.pick({"*", "**", "**"});
  }
  return names;
}

std::string random_regex(Dice& dice, int depth) {
  std::string text;
  for (size_t left = 1 + dice.below(3); left > 0; --left) {
    const bool group = depth > 0 && dice.below(3) == 0;
    text += group ? "(" + random_regex(dice, depth - 1) + ")"
                  : dice.pick({"a", "b", "a/", ".", "b\\.", "[ab]", "[^a]", "[]./]", "[[:alpha:]]"});
    text += dice.pick({"", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "{0}"});
    if (left > 1 && dice.below(4) == 0) text += '|';
  }
  return text;
}

}  // namespace

TEST_CASE("a version 1 policy keeps its meaning, however an editor saves it") {
  const std::string text = GENERATE(sample(), "\xef\xbb\xbf" + replaced(sample(), "\n", "\r\n") + "\x1a",
                                    replaced(sample(), "\n", "\r"), replaced(sample(), "\"defer\"", "\"DeFer\""));
  const Policy policy = parse(text, "p.toml");
  CHECK(policy.flush.delay == 1500 * kMillisecond);
  CHECK(policy.flush.checkpoint == 120 * kSecond);
  REQUIRE(policy.rules.size() == 6);
  CHECK(policy.rules[1].line == 13);
  CHECK(policy.rules[5].prefetch);

  const auto program = compile(policy, {{{"SUBJECT", "sub-01"}}, {"job.sh", "first"}});
  CHECK(name_of(decide(program, "work/sub-01/keep/a.tmp")) == "flush");
  CHECK(name_of(decide(program, "work/sub-02/keep/a.tmp")) == "scratch");
  CHECK(name_of(decide(program, "raw/sub-01/données/a.part")) == "defer");
  CHECK(name_of(decide(program, "out/first/run-1a/x")) == "move");
  CHECK(name_of(decide(program, "locks/node_1.pid")) == "direct");
  CHECK(name_of(decide(program, "raw/sub-01/données/a")) == "flush");
  CHECK(name_of(decide(program, "workshop/b")) == "flush");
}

TEST_CASE("a policy that says nothing flushes everything, at the usual pace") {
  const Policy policy = parse(GENERATE("", "version = 1", "[flush]\n", "rule = []"), "p.toml");
  CHECK(policy.flush.delay == 5 * kSecond);
  CHECK(policy.flush.checkpoint == 30 * kSecond);
  CHECK(policy.warnings.empty());
  CHECK(compile(policy, {}).empty());
  CHECK(decide({}, "a") == Action::flush);
}

TEST_CASE("a delay may be zero") {
  CHECK(parse(std::string{"flush.delay = "} + GENERATE("0", "'0'", "'0s'"), "p.toml").flush.delay == 0);
}

TEST_CASE("what is accepted but may surprise draws a warning") {
  CHECK(parse(glob("*.tmp"), "p.toml").warnings.empty());
  CHECK(parse(glob("*.tmp "), "p.toml").warnings.size() == 1);
}

TEST_CASE("a decision names its rule, with what that says of prefetching and size") {
  const Policy policy =
      parse("[prefetch]\nbudget = '1G'\n[[rule]]\nglob = 'a'\nsize = '3M'\n[[rule]]\nglob = '*'\nprefetch = true", "p");
  const std::vector<RuleWord> program = compile(policy, {});
  CHECK(policy.prefetch.budget == 1 << 30);
  CHECK(parse("[limits]\nbandwidth = '50MB/s'", "p").limits.bandwidth == 50 << 20);
  CHECK_FALSE(policy.prefetches_automatically());
  CHECK(decision_for(program, "a").expected_size == 3 << 20);
  CHECK_FALSE(decision_for(program, "a").prefetch);
  CHECK(decision_for(program, "b").prefetch);
  CHECK(decision_for(program, "b").rule == 1);
  CHECK(decision_for(program, "b/c").rule == Decision::kNoRule);
  check_refused("[[rule]]\nglob = 'a'\nsize = 'big'", 3, {"is not a size"});
  check_refused("[[rule]]\nglob = 'a'\naction = 'direct'\nprefetch = true", 4, {"cannot be prefetched"});
}

TEST_CASE("a learned rule whose variable is missing is left out, unless the policy can drop files") {
  const std::string learned =
      "learned = true\n[[rule]]\nglob = '${X}/*'\naction = 'defer'\n[[rule]]\nglob = '**'\naction = ";
  std::vector<std::string> left_out;
  CHECK(decision_for(compile(parse(learned + "'move'", "p"), {}, &left_out), "a/b").rule == 1);
  CHECK(left_out.size() == 1);
  CHECK_THROWS_AS(compile(parse(learned + "'scratch'", "p"), {}), Refusal);
}

TEST_CASE("a misspelt word is refused with its line and the nearest valid one") {
  check_refused("[[rule]]\nglob = 'a'\naction = 'scrach'", 3, {"\"scrach\"", "mean \"scratch\""});
  check_refused("[[rule]]\nglob = 'a'\nacton = 'move'", 3, {"\"acton\"", "mean \"action\""});
  check_refused("[[rule]]\nGlob = 'a'\naction = 'move'", 2, {"\"Glob\"", "mean \"glob\""});
  check_refused("\n[[rules]]\nglob = 'a'", 2, {"\"rules\"", "mean \"rule\""});
  check_refused("[flush]\n\ndealy = '1s'", 3, {"\"dealy\"", "mean \"delay\""});
  check_refused(glob("[[:digt:]]"), 2, {"\"digt\"", "mean \"digit\""});
}

TEST_CASE("a policy of the wrong shape is refused with the cure") {
  check_refused("version = 2\nnovelty = 1", 1, {"version 2", "newer Sea"});
  for (const std::string version : {"0", "'1'", "1.5", "true"}) check_refused("version = " + version, 1, {"= 1"});
  check_refused("delay = '1s'", 1, {"under [flush]"});
  check_refused("[flush]\nglob = 'a'", 2, {"under a [[rule]]"});
  check_refused("[flush]\nversion = 1", 2, {"top of the file"});
  check_refused("[[flush]]", 1, {"single brackets"});
  check_refused("[flush]\ndelay = 5", 2, {"\"5s\""});
  check_refused("[flush]\ndelay = '1,5s'", 2, {"\"1,5s\"", "not a duration"});
  check_refused("[flush]\ncheckpoint = '0s'", 2, {"cannot be zero"});
  check_refused("[rule]\nglob = 'a'", 1, {"double brackets"});
  check_refused("rule = ['a']", 1, {"double brackets"});
  check_refused("\n[[rule]]\nglob = 'a'", 2, {"no action"});
  check_refused("\n[[rule]]\naction = 'move'", 2, {"no pattern"});
  check_refused(glob("a") + "regex = 'a'", 4, {"both"});
  check_refused("[[rule]]\nglob = ['a', 'b']", 2, {"one string"});
  check_refused("[[rule]]\nglob = 'a'\naction = 'Pack'\nnarrow = 'Float16'", 4, {"flushes none"});
  check_refused("[[rule]]\nglob = 'a'\nnarrow = 'float8'", 3, {"float16"});
  check_refused("[[rule]]\nglob = 'a'\nranges = ['0-1M']", 3, {"prefetch = true"});
  check_refused("[[rule]]\nglob = 'a'\nprefetch = true\nranges = ['2M-1M']", 4, {"later end"});
  check_refused("[[rule]]\nglob = 'a'\naction = 'prefetch'", 3, {"prefetch = true"});
  check_refused(glob("a") + "prefetch = 'yes'", 4, {"true or false"});
}

TEST_CASE("text that is not TOML is refused with the likely cause") {
  check_refused(std::string{"\xff\xfev\0e\0", 6}, 1, {"UTF-16"});
  check_refused(std::string{"v\0e\0", 4}, 1, {"UTF-16"});
  check_refused("\n# donn\xe9\n", 2, {"\\xe9", "UTF-8"});
  check_refused("[[rule]]\nglob = \u201ca\u201d", 2, {"curly quotes"});
  check_refused("[[rule]]\nglob\u00a0= 'a'", 2, {"no-break space"});
  check_refused("[[rule]]\nregex = \"a\\.b\"", 2, {"single quotes"});
  check_refused("[[rule]]\nglob = \"work\\tmp\"\naction = 'move'", 2, {"control character"});
  check_refused("# é\ndélai = 1", 2, {"\"é\"", "outside quotes"});
  check_refused("```toml\nversion = 1\n```", 1, {"Markdown"});
  check_refused("[rule]\n[rule]", 2, {"double brackets"});
  check_refused(glob("a") + "glob = 'b'", 4, {"each key once"});
  check_refused("[\n", 1, {"not valid TOML"});
}

TEST_CASE("a policy beyond a limit is refused, and one at the limit works") {
  CHECK(parse(std::string(kMaxPolicyBytes, '#'), "p.toml").rules.empty());
  check_refused(std::string(kMaxPolicyBytes + 1, '#'), 1, {"256 KiB"});
  check_rule(times(kMaxRules - 1, glob("a")) + glob("b"), {"b"}, {"c"});
  check_refused(times(kMaxRules + 1, glob("a")), 3001, {"1,000 rules"});
  const std::string longest(rule_program::kMaxStates - 1, 'a');
  check_rule(glob(times(longest.size(), "?")), {longest}, {longest + "a"});
  check_refused(glob(longest + "a"), 2, {"2048 states"});
  check_refused(times(32, glob(longest)), 95, {"65,536 states"});
  check_refused(glob(times(3000, "./")), 2, {"4096 bytes"});
  check_refused(glob("${X}"), 2, {"too long"}, with_x(times(100000, "a")));
  check_refused(regex("((a{200}){200}){200}"), 2, {"2048 states"});
  check_refused(regex("a{99999999999999999999999}"), 2, {"above 255"});
}

TEST_CASE("deep nesting is refused before it can overflow the stack") {
  check_refused("a = " + times(200000, "["), 1, {"nest"});
  check_refused("a = " + times(50000, "{a="), 1, {"nest"});
  check_refused("b = '''\n''''\n[" + times(100000, "a.") + "a]", 3, {"nest"});
  check_refused("b = \"\\\"\" # '\n" + times(50000, "'a'.") + "a = 1", 2, {"nest"});
  check_refused(glob(times(2000, "{")), 2, {"nests"});
  check_refused(regex(times(2000, "(")), 2, {"nests"});
  check_rule("# .......... [[[[[[[[[[\n" + glob("a.........."), {"a.........."}, {"a"});
}

TEST_CASE("* and ? stay within one name") {
  check_rule(glob("*.tmp"), {"a.tmp", ".tmp", ".a.tmp", "a\nb.tmp"}, {"d/a.tmp", "a.tmpx", "a.TMP", "tmp", ""});
  check_rule(glob("a?b"), {"axb", "a.b", "aéb", "a😀b", "a\377b", "a\303b"}, {"ab", "a/b", "axxb", "a\300\257b"});
  check_rule(glob("??"), {"\xe2\x82"}, {"é", "\xed\xa0\x80"});
  check_rule(glob("*é"), {"café"}, {"caf\xe9", "\xa9"});
}

TEST_CASE("** spans zero or more directories") {
  check_rule(glob("**"), {"a", "a/b", ".a/.b"}, {""});
  check_rule(glob("**/x"), {"x", "a/x", "a/b/x"}, {"ax", "x/a"});
  check_rule(glob("a/**/x"), {"a/x", "a/b/c/x"}, {"ax", "a/bx"});
  for (const char* spelling : {"work/**", "work/", "./work/**", "./work/", "work//**", "work/./**", "work/**/"}) {
    check_rule(glob(spelling), {"work/a", "work/a/b", "work/.a"}, {"work", "workshop/a", "a/work/b"});
  }
  check_rule(glob("work"), {"work"}, {"work/a"});
}

TEST_CASE("globs have sets, choices and escapes") {
  check_rule(glob("a[!x]b"), {"ayb", "aéb", "a\377b"}, {"axb", "a/b"});
  check_rule(glob("[à-ü\\]-]"), {"é", "]", "-"}, {"a", "\xe9", "\\"});
  check_rule(glob("a.{nii{,.gz},json}"), {"a.nii", "a.nii.gz", "a.json"}, {"a.", "a.gz", "a.json.gz"});
  check_rule(glob("{./work/,tmp/**,**/*.o}"), {"work/a/b", "tmp/a/b", "a/b.o"}, {"work", "tmp", "a"});
  check_rule(glob("{a/,b/{c,d}/,}*.x"), {"a/1.x", "b/d/1.x", "1.x"}, {"a/1.y", "b/1.x"});
  check_rule(glob("\\*\\{a,b\\}\\$X\\\\$"), {"*{a,b}$X\\$"}, {"xa"});
  check_rule(glob("..a/..."), {"..a/..."}, {"a"});
}

TEST_CASE("a glob that cannot mean what its author meant is refused") {
  for (const char* pattern : {"/data/**", "~/work/**", "{a,/b}"}) check_refused(glob(pattern), 2, {"relative to"});
  for (const char* pattern : {"../a", "a/../b", "a/..", "{..,a}/b"}) check_refused(glob(pattern), 2, {"\"..\""});
  for (const char* pattern : {"**.nii", "a**", "***", "{a/**,b}c"}) check_refused(glob(pattern), 2, {"**/*.nii"});
  for (const char* pattern : {"[a", "[a-", "[]", "{a,b", "[[:a"}) check_refused(glob(pattern), 2, {"never closed"});
  for (const char* pattern : {"{subject}", "{1..9}"}) check_refused(glob(pattern), 2, {"need a comma"});
  check_refused(glob(""), 2, {"empty"});
  check_refused(glob("."), 2, {"write **"});
  check_refused(glob("a}"), 2, {"closes nothing"});
  check_refused(glob("[z-a]"), 2, {"backwards"});
  check_refused(glob("!keep"), 2, {"negate"});
  check_refused(glob("work\\tmp"), 2, {"\"work\\tmp\"", "write /"});
  check_refused(glob("work\\"), 2, {"ends with a backslash"});
}

TEST_CASE("a regex must match the whole path") {
  check_rule(regex(".*\\.nii"), {"a.nii", "d/a.nii", "\n\xff.nii"}, {"a.nii.bak", "anii"});
  check_rule(regex("^a$|^b"), {"a", "b"}, {"ab", "ba"});
  check_rule(regex(".*(^|/)tmp(/.*|$)"), {"tmp", "a/tmp", "tmp/b"}, {"atmp", "tmpb"});
  check_rule(regex("é{2}[\\.]"), {"éé.", "éé\\"}, {"é."});
  check_rule(regex("(a*)*()*b"), {"b", "aab"}, {"aa"});
}

TEST_CASE("a regex from another dialect is refused") {
  for (const char* pattern : {"\\d+", "[\\w-]", "(a)\\1"}) check_refused(regex(pattern), 2, {"[0-9]"});
  for (const char* pattern : {"*.nii", "(?i)a", "a+?", "a/**"}) check_refused(regex(pattern), 2, {"nothing to repeat"});
  for (const char* pattern : {"a{b,c}", "a{3,2}", "a{2", "a{,2}"}) check_refused(regex(pattern), 2, {"count"});
  for (const char* pattern : {"/data/.*", "^/a", "a|/b"}) check_refused(regex(pattern), 2, {"relative to"});
  check_refused(regex("\\.\\./a"), 2, {"\"..\""});
  check_refused(regex("\\./a"), 2, {"leading"});
  check_refused(regex("(a"), 2, {"never closed"});
  check_refused(regex("a)"), 2, {"closes nothing"});
  check_refused(regex("[[.a.]]"), 2, {"not supported"});
}

TEST_CASE("patterns that make a backtracking matcher run for ever get their answer") {
  const std::string run(4000, 'a');
  check_rule(regex("(a*)*(a|aa)+[bc]"), {run + "b"}, {run});
  check_rule(glob(times(30, "*a") + "[bc]"), {run + "b"}, {run});
  check_rule(glob(times(30, "**/a/") + "[bc]"), {times(1000, "a/") + "b"}, {times(1000, "a/") + "a"});
}

TEST_CASE("a variable's value is literal text") {
  check_rule(glob("w/${X}/**"), {"w/*[a]{b,c}\\${Y}/f"}, {"w/ab/f"}, with_x("*[a]{b,c}\\${Y}"));
  check_rule(glob("{${X},c}"), {"a,b", "c"}, {"a"}, with_x("a,b"));
  check_rule(regex("${X}?z"), {"a.|bz", "z"}, {"ax", "a.|z"}, with_x("a.|b"));
  check_rule(glob("${X}"), {"caf\xe9"}, {"café"}, with_x("caf\xe9"));
  check_rule(glob("${2}/${1}"), {"b/a"}, {"a/b"}, {.arguments = {"job", "a", "b"}});
}

TEST_CASE("a variable may name a directory as a shell completes it") {
  check_rule(glob("${X}/*"), {"out/a"}, {"out/a/b"}, with_x("./out/"));
  check_rule(glob("${X}*"), {"out/a"}, {"outer"}, with_x("out/"));
  check_rule(glob("${X}"), {"out"}, {"out/a"}, with_x("out/"));
  check_rule(regex("${X}/.*"), {"out/a"}, {"outer"}, with_x("out/"));
}

TEST_CASE("a variable that could widen a rule is refused") {
  check_refused(glob("w/${X}/**"), 2, {"${X} is not set"});
  for (const char* value : {"", ".", "./", "/", ".."}) check_refused(glob("w/${X}/**"), 2, {"widen"}, with_x(value));
  check_refused(glob("${1}"), 2, {"no argument ${1}"}, {.arguments = {"job"}});
  check_refused(glob("${1}"), 2, {"empty"}, {.arguments = {"job", ""}});
  check_refused(glob("${99999999999999999999999}"), 2, {"no argument"}, {.arguments = {"job"}});
  check_refused(glob("${X}/**"), 2, {"\"/data\"", "absolute"}, with_x("/data"));
  check_refused(regex("${X}/.*"), 2, {"\"/data\"", "absolute"}, with_x("/data"));
  check_refused(glob("w/${X}/**"), 2, {"\"..\""}, with_x("../a"));
}

TEST_CASE("a badly written variable is found before its value is known") {
  const char* pattern = GENERATE("$SUBJECT/**", "$1", "${X", "${}", "${X:-a}", "${1a}", "[${X}]");
  CHECK_THROWS_AS(parse(glob(pattern), "p.toml"), Refusal);
  CHECK_THROWS_AS(parse(regex(pattern), "p.toml"), Refusal);
}

TEST_CASE("random globs agree with fnmatch") {
  Dice dice{1};
  size_t matched = 0;
  for (int round = 0; round < 1000; ++round) {
    const Names first = random_glob(dice);
    const Names second = round % 2 == 0 ? first : random_glob(dice);
    const std::string pattern = first == second ? joined(first) : "{" + joined(first) + "," + joined(second) + "}";
    const auto program = program_of(glob(pattern));
    for (int trial = 0; trial < 50; ++trial) {
      Names path(1 + dice.below(3));
      for (std::string& name : path) name = dice.row(3, {"a", "a", "a", "b", ".", "*", "]", "-"});
      const bool expected = fnmatch_names(first, path) || fnmatch_names(second, path);
      matched += expected ? 1 : 0;
      if (expected != (decide(program, joined(path)) == Action::scratch)) FAIL(pattern << " on " << joined(path));
    }
  }
  CHECK(matched > 2000);
}

TEST_CASE("random regular expressions agree with regcomp") {
  Dice dice{2};
  size_t matched = 0;
  for (int round = 0; round < 1000; ++round) {
    const std::string pattern = random_regex(dice, 2);
    const auto program = program_of(regex(pattern));
    regex_t reference;
    REQUIRE(regcomp(&reference, ("^(" + pattern + ")$").c_str(), REG_EXTENDED | REG_NOSUB) == 0);
    for (int trial = 0; trial < 50; ++trial) {
      const std::string path = dice.row(6, {"a", "a", "b", "b", "/", "."});
      const bool expected = regexec(&reference, path.c_str(), 0, nullptr, 0) == 0;
      matched += expected ? 1 : 0;
      if (expected != (decide(program, path) == Action::scratch)) FAIL(pattern << " on " << path);
    }
    regfree(&reference);
  }
  CHECK(matched > 2000);
}

TEST_CASE("a damaged policy is read or refused, and nothing worse") {
  Dice dice{3};
  const std::string whole = sample();
  size_t refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = whole;
    text.replace(dice.below(text.size()), dice.below(4),
                 dice.row(3, {"[", "]", "{", "}", "\"", "'", "\\", "\n", ".", "=", "$", "*", ",", "(", "é", "1", "#"}));
    try {
      parse(text, "p.toml");
    } catch (const Refusal& refusal) {
      ++refused;
      REQUIRE(std::string_view{refusal.what()}.starts_with("p.toml:"));
    }
  }
  CHECK(refused > 500);
}

}  // namespace sea::policy
