#include <regex.h>

#include "catch.h"
#include "policies/original/ini.h"
#include "policies/original/lists.h"
#include "support/error.h"

namespace sea::policy::original {
namespace {

Settings settings_of(const std::string& text, const std::map<std::string, std::string>& environment = {}) {
  return parse_ini({"sea.ini", text}, environment);
}

ListPolicy lists_of(const std::string& flush, const std::string& evict = "", const std::string& prefetch = "") {
  return translate_lists({{"flush", flush}, {"evict", evict}, {"prefetch", prefetch}}, 3 << 20);
}

template <class Attempt>
std::string refusal_of(const Attempt& attempt) {
  try {
    attempt();
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
  return "";
}

TEST_CASE("sea.ini is read as people write it") {
  const Settings settings = settings_of(
      "\xef\xbb\xbf# caf\xe9\r\n[ sea ] ; here\r\n  Mount_Dir = /first\r\nMOUNT_DIR=\"/a;b #c\" ; # last wins\r\n"
      "n_sources = 4 ;\r\nsource_0 = DISKS, /d3 ;\r\nsource_2 = '/e','/f'\r\nsource_3 = BASE# comment\r\n"
      "max_fs = 1000 ;\r\nn_threads = 16\r\ncolour = blue\r\n[other]\r\nmax_fs = 1\r\n",
      {{"DISKS", "/d1,SECOND"}, {"SECOND", "/d2"}, {"BASE", "/lustre"}});
  std::string levels;
  for (const auto& level : settings.levels) {
    for (const Place& place : level) levels += place.path;
    levels += ' ';
  }
  CHECK(levels == "/d1/d2/d3 /e/f ");
  CHECK(settings.mount.path == "/a;b #c");
  CHECK(settings.base.path == "/lustre");
  CHECK(settings.room_for_new_file == 16000);
  CHECK(settings.log_level == 1);
  CHECK(settings.warnings == std::vector<std::string>{"sea.ini:5: cache_1 is not given, so that tier is skipped"});
}

TEST_CASE("a mistake in sea.ini names its line") {
  const std::string start = "[Sea]\nmount_dir = /m\nn_levels = 1\ncache_0 = /b\n";
  for (const char* line : {"max_fs = big", "max_fs = -1", "log_level = info", "n_levels = 0", "n_levels = 2", "words",
                           "cache_0 = /a,/b", "mount_dir = \"/m", "[Sea"}) {
    INFO(line);
    CHECK(refusal_of([&] { settings_of(start + line); }).starts_with("sea.ini:5: "));
  }
  CHECK(refusal_of([] { settings_of("mount_dir = /m\n"); }).find("[Sea]") != std::string::npos);
  CHECK(refusal_of([] { settings_of("\xff\xfe["); }).find("UTF-16") != std::string::npos);
}

TEST_CASE("the lists decide together, and so does the policy file made of them") {
  const ListPolicy lists = lists_of(".*\\.nii\nit's \"both\"\\.\n", "tmp/.*\nit's .*\n", ".*in.*\n");
  for (const Policy& policy : {lists.policy, parse(policy_text(lists), "imported")}) {
    const std::vector<RuleWord> program = compile(policy, {});
    CHECK(decide(program, "in.nii") == Action::flush);
    CHECK(decide(program, "tmp/a.nii") == Action::move);
    CHECK(decide(program, "it's \"both\".") == Action::move);
    CHECK(decide(program, "tmp/in") == Action::scratch);
    CHECK(decide(program, "a.nii.bak") == Action::leave);
    CHECK(decision_for(program, "in.nii").prefetch);
    CHECK_FALSE(decision_for(program, "a.nii").prefetch);
    CHECK(decision_for(program, "a").expected_size == 3 << 20);
  }
}

TEST_CASE("a line matches what it did with the tier's path in front") {
  for (const std::string line : {"afni.results.*/**/rm.*", "a/**/b", "a/**", "**/b", "*.*", "0-*.nii", "\\w+\\s\\S",
                                 "a+?b", "[*/]**/b", "[][:digit:]*]+", "a\\**", "(a|b){1,2}/b$", "*.nii"}) {
    regex_t reference;
    REQUIRE(regcomp(&reference, ("^/tier/" + line + "$").c_str(), REG_EXTENDED | REG_NOSUB) == 0);
    const std::vector<RuleWord> program = compile(lists_of(line).policy, {});
    for (const std::string path : {"afni.results.1/rm.a", "afni.results/x/rm", "a/b", "a/x/b", "b", "ab", "0-.nii",
                                   "0-a.nii", "a.nii", "a_1 c", "a**", "]1*", "*/b", "ab/b"}) {
      INFO(line << " on " << path);
      CHECK((decide(program, path) == Action::flush) ==
            (regexec(&reference, ("/tier/" + path).c_str(), 0, nullptr, 0) == 0));
    }
    regfree(&reference);
  }
}

TEST_CASE("a line that cannot mean what its author did gets a warning") {
  for (const std::string line :
       {"*.nii", "*", "**/*.nii", "4-*.nii", "out/*", "out/", "/abs/.*", "./a", ".*\\.{a,b}", "$SUB/.*"}) {
    INFO(line);
    const std::vector<std::string> warnings = lists_of("\n" + line).policy.warnings;
    REQUIRE(warnings.size() == 1);
    CHECK(warnings[0].starts_with("flush:2: "));
  }
  CHECK(lists_of("# a comment (\na.*/**/rm.*\n[0-9]*x{1,2}\n").policy.warnings.empty());
}

TEST_CASE("a pathological line is matched in linear time, or refused") {
  CHECK(decide(compile(lists_of("((a*)*|a+)*b").policy, {}), std::string(4000, 'a')) == Action::leave);
  CHECK(refusal_of([] { lists_of("", "a\n((a{255}){255}){255}"); }).starts_with("evict:2: "));
  std::string many;
  while (many.size() < 2000) many += "(a{200}){9}\n";
  CHECK(refusal_of([&] { lists_of(many); }).starts_with("flush:"));
}

}  // namespace
}  // namespace sea::policy::original
