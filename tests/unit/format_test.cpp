// What a dead run of each released version left must still be recovered.
#include <random>

#include "catch.h"
#include "launch/node.h"
#include "run/recovery/recovery.h"
#include "run/tiers/manifest.h"
#include "sandbox.h"
#include "support/files.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;

// A tombstone names the version that it removes, here by size and time.
void seed_sample_base(const fs::path& base) {
  write_file(base / "log", "old\n");
  for (const char* name : {"removed", "replaced"}) {
    write_file(base / name, "original");
    const std::array<timespec, 2> times{{{1000, 5}, {1000, 5}}};
    utimensat(AT_FDCWD, (base / name).c_str(), times.data(), 0);
  }
}

int run_tar(const std::string& arguments) { return std::system(("tar " + arguments).c_str()); }

// A run holds absolute paths and the node's boot, which are not those of the machine that made the sample.
void move_run(uint32_t version, const fs::path& directory, const fs::path& base, const std::string& boot_id) {
  if (version > 1) {
    run::Manifest manifest =
        run::Manifest::parse(read_file(directory / "manifest").value_or("")).value_or(run::Manifest{});
    manifest.boot_id = boot_id;
    manifest.directories = {directory};
    manifest.bases = {base};
    REQUIRE(manifest.write(directory) == 0);
    return;
  }
  // Version 1 has, at these places in its table, a 16-byte cell's number and a size.
  std::string table = read_file(directory / "table").value_or("");
  for (const auto& [place, text] : {std::pair{800, boot_id}, {824, directory}, {1088, base}}) {
    const std::array reference{static_cast<uint32_t>(table.size() / 16), static_cast<uint32_t>(text.size())};
    std::memcpy(&table[place], reference.data(), sizeof reference);
    table.append(text).resize(view::round_up(table.size(), 16));
  }
  write_file(directory / "table", table);
}

// The sample of version 1 holds locks as x86-64 lays them out.
#ifdef __x86_64__
const std::vector<uint32_t> kReadableSamples{1, 2, 3};
#else
const std::vector<uint32_t> kReadableSamples{2, 3};
#endif

struct Sample {
  explicit Sample(uint32_t version, const std::string& boot = boot_id()) {
    seed_sample_base(base);
    fs::create_directory(directory);
    const std::string sample = SEA_FORMATS_DIR "/run-v" + std::to_string(version) + ".tar.gz";
    REQUIRE(run_tar("--no-same-owner -xpzf " + shell_word(sample) + " -C " + shell_word(directory.string())) == 0);
    move_run(version, directory, base, boot);
  }

  Scratch scratch;
  fs::path base = scratch.path() / "base";
  fs::path directory = scratch.path() / "run";
};

// From version 3 on, a run gathers appends.
Tree recovered_tree(uint32_t version) {
  return {{"latest", "-> out/result"},
          {"log", version >= 3 ? "old\nrow\n" : "old\n"},
          {"out", "/"},
          {"out/result", "voxels"},
          {"out/twin", "voxels"},
          {"replaced", "new"}};
}

bool holds(const fs::path& root, const std::string& contents) {
  return fs::exists(root) &&
         std::ranges::any_of(read_tree(root), [&](const auto& file) { return file.second == contents; });
}

}  // namespace

// Run by hand when the format's version changes: build/tests/run_test '[write-sample]'
TEST_CASE("write a sample of the current format", "[.write-sample]") {
  Sandbox run{"[[rule]]\nglob = '*.tmp'\naction = 'scratch'\n", Sandbox::Base::slow};
  seed_sample_base(run.base);
  run.mkdir("out", 0750);
  run.write("out/result", "voxels");
  run.link("out/result", "out/twin");
  run.symlink("out/result", "latest");
  run.write("work.tmp", "scratch");
  run.write("replaced", "new");
  run.unlink("removed");
  REQUIRE(write(Fd{static_cast<int>(run.open("log", O_WRONLY | O_APPEND))}.get(), "row\n", 4) == 4);
  REQUIRE(read_file(run.base / "log") == "old\n");
  // The sample names nothing of the machine that made it.
  run::Manifest manifest = run::Manifest::parse(read_file(fs::path{run.table.directory()} / "manifest").value_or(""))
                               .value_or(run::Manifest{});
  manifest.directories = {"/tier/run"};
  manifest.bases = {"/base"};
  manifest.boot_id.clear();
  REQUIRE(manifest.write(std::string{run.table.directory()}) == 0);
  const std::string sample = SEA_FORMATS_DIR "/run-v" + std::to_string(view::journal::kVersion) + ".tar.gz";
  CHECK(run_tar("--owner=0 --group=0 --numeric-owner --exclude=table -czf " + shell_word(sample) + " -C " +
                shell_word(run.table.directory()) + " .") == 0);
}

TEST_CASE("a dead run of every format version is recovered") {
  const uint32_t version = GENERATE(from_range(kReadableSamples));
  const Sample sample{version};
  CHECK(run::status_of_run(sample.directory).value_or(run::RunStatus{}).report.backlog_removals == 1);

  CHECK(run::recover(sample.directory));

  CHECK(read_tree(sample.base) == recovered_tree(version));
  CHECK(fs::status(sample.base / "out").permissions() == fs::perms{0750});
  CHECK(fs::equivalent(sample.base / "out/result", sample.base / "out/twin"));
  CHECK_FALSE(fs::exists(sample.directory));
}

TEST_CASE("after a restart nothing is given up, since unsynced files may not have survived") {
  const Sample sample{GENERATE(from_range(kReadableSamples)), "an earlier boot"};

  CHECK_FALSE(run::recover(sample.directory));

  CHECK(read_file(sample.base / "removed") == "original");
  CHECK(read_file(sample.base / "replaced") == "original");
  CHECK(read_file(sample.base / "out/result") == "voxels");
}

TEST_CASE("whatever is damaged, recovery ends, and either is complete or destroys nothing", "[long]") {
  const uint32_t version = GENERATE(from_range(kReadableSamples));
  std::mt19937 random{version};
  const std::string name = version == 1 ? "table" : "journal";
  const std::string original = read_file(Sample{version}.directory / name).value_or("");
  // Most of either file is zeros that nothing reads.
  std::vector<size_t> places;
  for (size_t at = 0; at + 64 <= original.size(); at += 64) {
    if (original.find_first_not_of('\0', at) < at + 64) places.push_back(at);
  }
  for (int round = 0; round < 60; ++round) {
    const Sample sample{version};
    const fs::path file = sample.directory / (version > 1 && round % 20 == 19 ? "manifest" : name);
    std::string bytes = read_file(file).value_or("");
    // Version 1 has no checksums, so it can notice only the loss of whole pages.
    const size_t size = version == 1 ? 4096 : size_t{1} << random() % 13;
    const size_t start = places[random() % places.size()] % bytes.size() / size * size;
    for (size_t at = start; at < std::min(start + size, bytes.size()); ++at)
      bytes[at] = static_cast<char>(round % 4 == 0 ? 0 : round % 4 == 1 ? 255 : random());
    if (round % 4 == 3) bytes.resize(start);
    write_file(file, bytes);
    CAPTURE(version, round, start, size);

    static_cast<void>(run::status_of_run(sample.directory));
    if (run::recover(sample.directory)) {
      REQUIRE(read_tree(sample.base) == recovered_tree(version));
      continue;
    }
    REQUIRE(read_file(sample.base / "removed") == "original");
    REQUIRE(read_file(sample.base / "replaced") == "original");
    for (const char* contents : {"voxels", "new"})
      REQUIRE((holds(sample.base, contents) || holds(sample.directory, contents)));
    // A second try must not take the first one's leavings for a clean run.
    static_cast<void>(run::recover(sample.directory));
    for (const char* contents : {"voxels", "new"})
      REQUIRE((holds(sample.base, contents) || holds(sample.directory, contents)));
  }
}

TEST_CASE("a run that has lost its manifest is kept, even if its files are all in other tiers") {
  const Sample sample{GENERATE(from_range(kReadableSamples))};
  for (const char* name : {"files", "directories", "manifest"}) fs::remove_all(sample.directory / name);
  if (!fs::exists(sample.directory / "journal")) write_file(sample.directory / "table", std::string(8192, '\xff'));
  const Tree before = read_tree(sample.directory);

  CHECK_FALSE(run::recover(sample.directory));
  fs::remove(sample.directory / "names.txt");
  CHECK((read_tree(sample.directory) == before));
}

TEST_CASE("the names below a directory whose record is damaged are written down") {
  const Sample sample{view::journal::kVersion};
  std::string journal = read_file(sample.directory / "journal").value_or("");
  journal.at(journal.rfind("out")) = 'x';
  write_file(sample.directory / "journal", journal);

  CHECK_FALSE(run::recover(sample.directory));

  const std::string names = read_file(sample.directory / "names.txt").value_or("");
  CHECK(names.find(" .../result\n") != std::string::npos);
  const std::string ending = names.substr(1, names.find(' ') - 1);
  CHECK(std::ranges::any_of(read_tree(sample.directory / "files"),
                            [&](const auto& file) { return file.first.ends_with(ending) && file.second == "voxels"; }));
  CHECK(read_file(sample.directory / "journal.damaged") == journal);
}

TEST_CASE("the names of a run whose manifest is damaged are written down") {
  const Sample sample{view::journal::kVersion};
  write_file(sample.directory / "manifest", "");
  CHECK_FALSE(run::recover(sample.directory));
  CHECK(read_file(sample.directory / "names.txt").value_or("").find(" .../out/result\n") != std::string::npos);
}

TEST_CASE("a table that is in use is not rebuilt, even if /proc does not show by whom") {
  const Sample sample{view::journal::kVersion};
  write_file(sample.directory / "table", "unreadable");
  // A process does not look at its own descriptors.
  const Fd held{sys::open(AT_FDCWD, (sample.directory / "table").c_str(), O_RDWR | O_CLOEXEC)};
  if (fcntl(held.get(), F_SETLEASE, F_UNLCK) != 0 && errno != EAGAIN) {
    WARN("skipped: this file system has no leases");
    return;
  }
  const Tree before = read_tree(sample.directory);

  CHECK_FALSE(run::recover(sample.directory));
  CHECK((read_tree(sample.directory) == before));
}

TEST_CASE("a dead run needs nothing from its table") {
  const Sample sample{view::journal::kVersion};
  write_file(sample.directory / "table", std::string(1 << 20, GENERATE('\0', '\xff')));
  CHECK(run::recover(sample.directory));
  CHECK(read_tree(sample.base) == recovered_tree(view::journal::kVersion));
}

TEST_CASE("a run from a later version is left as it is") {
  const Sample sample{view::journal::kVersion};
  write_file(sample.directory / "manifest", "sea manifest 99\n");
  const Tree before = read_tree(sample.directory);

  CHECK_FALSE(run::recover(sample.directory));
  CHECK((read_tree(sample.directory) == before));
}

}  // namespace sea::test
