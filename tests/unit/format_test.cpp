// What a dead run of each released version left must still be recovered.
#include "catch.h"
#include "run/recovery/recovery.h"
#include "sandbox.h"
#include "support/files.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;

// A tombstone names the version that it removes, here by size and time.
void seed_sample_base(const fs::path& base) {
  for (const char* name : {"removed", "replaced"}) {
    write_file(base / name, "original");
    const std::array<timespec, 2> times{{{1000, 5}, {1000, 5}}};
    utimensat(AT_FDCWD, (base / name).c_str(), times.data(), 0);
  }
}

int run_tar(const std::string& arguments) { return std::system(("tar " + arguments).c_str()); }

// A table holds absolute paths and its owner, which are not those of the machine that made the sample.
void move_table(const fs::path& directory, const fs::path& base, const std::string& boot_id) {
  view::Table table;
  REQUIRE(table.attach(directory.string()) == 0);
  table.reset_locks();
  {
    view::Transaction tx{table};
    view::Settings& settings = table.header().settings;
    settings.user = geteuid();
    settings.boot_id = tx.store_for_good(boot_id);
    settings.tiers[0].path = tx.store_for_good(directory.string());
    tx.edit(settings.bases[0].root.ref).name = settings.bases[0].path = tx.store_for_good(base.string());
  }
  table.detach();
}

}  // namespace

// Run by hand when the format's version changes: build/tests/run_test '[write-sample]'
TEST_CASE("write a sample of the current format", "[.write-sample]") {
  Sandbox run{"[[rule]]\nglob = '*.tmp'\naction = 'scratch'\n"};
  seed_sample_base(run.base);
  run.mkdir("out", 0750);
  run.write("out/result", "voxels");
  run.link("out/result", "out/twin");
  run.symlink("out/result", "latest");
  run.write("work.tmp", "scratch");
  run.write("replaced", "new");
  run.unlink("removed");
  const std::string sample = SEA_FORMATS_DIR "/run-v" + std::to_string(view::kFormatVersion) + ".tar.gz";
  CHECK(run_tar("--owner=0 --group=0 --numeric-owner -czf " + shell_word(sample) + " -C " +
                shell_word(run.table.directory()) + " .") == 0);
}

TEST_CASE("a dead run of every format version is recovered") {
#ifndef __x86_64__
  WARN("skipped: the samples hold locks as x86-64 lays them out");
  return;
#endif
  const bool restarted = GENERATE(false, true);
  for (uint32_t version = 1; version <= view::kFormatVersion; ++version) {
    const Scratch scratch;
    const fs::path base = scratch.path() / "base";
    const fs::path directory = scratch.path() / "run";
    seed_sample_base(base);
    fs::create_directory(directory);
    const std::string sample = SEA_FORMATS_DIR "/run-v" + std::to_string(version) + ".tar.gz";
    REQUIRE(run_tar("--no-same-owner -xpzf " + shell_word(sample) + " -C " + shell_word(directory.string())) == 0);
    move_table(directory, base, restarted ? "an earlier boot" : boot_id());

    CHECK(run::recover(directory) == !restarted);

    if (restarted) {
      // Unsynced files may not have survived, so nothing is given up for them.
      CHECK(read_file(base / "removed") == "original");
      CHECK(read_file(base / "replaced") == "original");
      CHECK(read_file(base / "out/result") == "voxels");
      continue;
    }

    CHECK(read_tree(base) == Tree{{"latest", "-> out/result"},
                                  {"out", "/"},
                                  {"out/result", "voxels"},
                                  {"out/twin", "voxels"},
                                  {"replaced", "new"}});
    CHECK(fs::status(base / "out").permissions() == fs::perms{0750});
    CHECK_FALSE(fs::exists(directory));
  }
}

TEST_CASE("a run from a later version, or with a damaged table, is left as it is") {
  const Sandbox run;
  const Scratch copy;
  fs::copy(run.table.directory(), copy.path(), fs::copy_options::recursive);
  write_file(copy.path() / "files/1-1", "someone's data");
  const fs::path table = copy.path() / "table";
  std::string bytes = read_file(table).value_or("");
  SECTION("later") { ++bytes[offsetof(view::Header, format_version)]; }
  SECTION("cut short") { bytes.resize(bytes.size() / 2); }
  SECTION("foreign") { bytes = "not a table"; }
  write_file(table, bytes);

  CHECK_FALSE(run::recover(copy.path()));
  CHECK(read_file(copy.path() / "files/1-1") == "someone's data");
}

}  // namespace sea::test
