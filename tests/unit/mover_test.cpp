#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "catch.h"
#include "faulty_engine.h"
#include "run/tiers/run_directory.h"
#include "sandbox.h"
#include "support/files.h"
#include "table/inode_map.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;
using mover::Mover;
using mover::Role;

const std::string kAtOnce = "[flush]\ndelay = '0s'\n";

std::string rule(const std::string& glob, const std::string& action) {
  return "[[rule]]\nglob = '" + glob + "'\naction = '" + action + "'\n";
}

struct stat on_base(const Sandbox& run, const std::string& path) {
  struct stat status {};
  lstat((run.base / path).c_str(), &status);
  return status;
}

}  // namespace

TEST_CASE("the table keeps room for a file's copy on the base only while one more may be needed") {
  Sandbox run{kAtOnce};
  const view::State& state = run.table.state();
  run.write("kept", "1");
  run.link("kept", "linked");
  run.write("removed", "2");
  CHECK(state.locals_awaiting_mappings == 2);
  run.unlink("removed");
  CHECK(state.locals_awaiting_mappings == 1);

  run.with_mover(make_engine("threads"), Role::supervisor, [&](Mover& mover) {
    mover.loop().run_until([&] { return run.table.header().report.files_flushed == 1; });
  });
  CHECK(state.locals == 1);
  CHECK(state.locals_awaiting_mappings == 0);

  run.write("kept", "3");
  CHECK(state.locals_awaiting_mappings == 0);
  run.rename("kept", "renamed");
  CHECK(state.locals_awaiting_mappings == 1);
}

TEST_CASE("a run's directory is removed even if it has more names than are listed at once") {
  const Scratch scratch;
  const fs::path files = scratch.path() / "run" / "files";
  fs::create_directories(files);
  fs::permissions(files.parent_path(), fs::perms::owner_all);
  write_file(files / "first", "");
  for (int number = 0; number < 34'000; ++number) fs::create_hard_link(files / "first", files / std::to_string(number));

  run::remove_run({scratch.path() / "run"});

  CHECK(fs::is_empty(scratch.path()));
}

TEST_CASE("a flush keeps bytes, holes, modes and times", "[engine]") {
  auto engine = make_engine(engine_under_test());
  Sandbox run;
  std::string expected(9 << 20, '\0');
  {
    const Fd file{static_cast<int>(run.open("sparse", O_WRONLY | O_CREAT, 0640))};
    for (size_t at = 1 << 20; at < (4 << 20) + 17; ++at) expected[at] = static_cast<char>(at * 31 >> 7);
    REQUIRE(pwrite(file.get(), &expected[1 << 20], (3 << 20) + 17, 1 << 20) == (3 << 20) + 17);
    REQUIRE(ftruncate(file.get(), 9 << 20) == 0);
    const std::array<timespec, 2> times{{{1000, 1}, {2000, 2}}};
    REQUIRE(futimens(file.get(), times.data()) == 0);
  }
  run.write("secret", "hidden");
  run.chmod("secret", 0);

  REQUIRE(run.finish(std::move(engine)).complete());

  const struct stat status = on_base(run, "sparse");
  CHECK((read_file(run.base / "sparse") == expected));
  CHECK(status.st_blocks * 512 < 5 << 20);
  CHECK(status.st_mode == (S_IFREG | 0640));
  CHECK(to_nanoseconds(status.st_mtim) == 2000 * kSecond + 2);
  CHECK(on_base(run, "secret").st_mode == S_IFREG);
  CHECK(on_base(run, "secret").st_size == 6);
}

// Does each removal at once, and tells the mover of it only when asked to.
class LateRemovals final : public mover::Engine {
 public:
  [[nodiscard]] std::string_view name() const override { return engine_->name(); }
  [[nodiscard]] int notifier() const override { return engine_->notifier(); }
  void submit(mover::Operation& operation) override { engine_->submit(operation); }
  void collect(std::vector<mover::Operation*>& finished) override {
    engine_->collect(finished);
    if (tells && held != nullptr) finished.push_back(std::exchange(held, nullptr));
    std::erase_if(finished, [&](mover::Operation* operation) {
      const bool is_held = !tells && held == nullptr && operation->kind == mover::Operation::Kind::unlink;
      if (is_held) held = operation;
      return is_held;
    });
  }

  mover::Operation* held = nullptr;
  bool tells = false;

 private:
  std::unique_ptr<mover::Engine> engine_ = mover::make_thread_engine();
};

TEST_CASE("a file keeps its inode number if its copy gets one whose removal the mover has yet to hear of") {
  const bool is_directory = GENERATE(true, false);
  Sandbox run{kAtOnce, Sandbox::Base::on_disk};
  write_file(run.base / "old", "");
  const ino_t freed = on_base(run, "old").st_ino;
  auto engine = std::make_unique<LateRemovals>();
  LateRemovals& removals = *engine;
  run.with_mover(std::move(engine), Role::supervisor, [&](Mover& mover) {
    run.unlink("old");
    CHECK(run_until(mover, [&] { return removals.held != nullptr; }));
    is_directory ? run.mkdir("new") : run.write("new", "1");
    const ino_t shown = run.status("new").st_ino;
    const auto shown_for_copy = [&] {
      struct stat status {};
      if (stat((run.base / "new").c_str(), &status) == 0) view::present(run.table, status);
      return status.st_ino;
    };
    CHECK(run_until(mover, [&] { return shown_for_copy() == shown; }));
    removals.tells = true;
    REQUIRE(run_until(mover, [&] { return run.table.header().report.names_removed == 1; }));

    if (on_base(run, "new").st_ino != freed) WARN("this file system did not give the inode number out again");
    CHECK(shown_for_copy() == shown);
  });
}

TEST_CASE("a file may take the name of a directory that the mover has worked in") {
  const bool by_job = GENERATE(true, false);
  Sandbox run{kAtOnce};
  run.mkdir("name");
  run.write("name/inner", "first");
  run.with_mover(make_engine("threads"), Role::supervisor, [&](Mover& mover) {
    REQUIRE(run_until(mover, [&] { return run.table.header().report.files_flushed == 1; }));
    if (by_job) {
      run.unlink("name/inner");
      run.rmdir("name");
      REQUIRE(run_until(mover, [&] {
        return run.table.read([&] {
          return !run.table[view::find(run.table, run.table.settings().bases[0].root.ref, "name")].state.is_tombstone();
        });
      }));
      run.write("name", "second");
    } else {
      fs::remove_all(run.base / "name");
      write_file(run.base / "name", "second");
      view::Transaction{run.table}.edit_state().distrust_before = sys::now();
    }
    CHECK(mover.loop().run(mover.finish()).complete());
  });
  CHECK(read_tree(run.base) == Tree{{"name", "second"}});
}

TEST_CASE("an input is removed only after what the job wrote in place has been synced") {
  Sandbox run{kAtOnce + rule("*.gz", "direct")};
  write_file(run.base / "input", "irreplaceable");
  run.write("input.gz", "compressed");
  run.unlink("input");
  int steps = 0;
  bool synced_first = false;
  const auto watch = [&](const mover::Operation& operation) {
    if (std::string_view{operation.name} == "sync in place" && steps++ == 0)
      synced_first = fs::exists(run.base / "input");
  };
  const bool in_background = GENERATE(true, false);
  run.with_mover(std::make_unique<WatchedEngine>(make_engine("threads"), watch), Role::supervisor, [&](Mover& mover) {
    if (in_background) REQUIRE(run_until(mover, [&] { return !fs::exists(run.base / "input"); }));
    CHECK(mover.loop().run(mover.finish()).complete());
  });
  CHECK(synced_first);
  CHECK(steps == 1);
  CHECK(read_tree(run.base) == Tree{{"input.gz", "compressed"}});
}

TEST_CASE("a log that the job removes while the mover is extending it stays removed") {
  Sandbox run{kAtOnce + "checkpoint = '1ms'\n"};
  const Fd log{static_cast<int>(run.open("log", O_WRONLY | O_CREAT | O_TRUNC))};
  write_all(log.get(), "first");
  bool has_looked = false;
  const auto watch = [&](const mover::Operation&) {
    if (has_looked || on_base(run, "log").st_size != 11) return;
    has_looked = true;
    CHECK(run.unlink("log") == 0);
    view::Transaction{run.table}.edit_state().distrust_before = sys::now();
    CHECK(run.chmod("log", 0600) == -ENOENT);
  };
  run.with_mover(std::make_unique<WatchedEngine>(make_engine("threads"), watch), Role::supervisor, [&](Mover& mover) {
    REQUIRE(run_until(mover, [&] { return run.table.header().report.bytes_flushed == 5; }));
    write_all(log.get(), "second");
    REQUIRE(run_until(mover, [&] { return has_looked; }));
    CHECK(mover.loop().run(mover.finish()).complete());
  });
  CHECK(read_tree(run.base).empty());
}

TEST_CASE("a mover widens a directory's mode if an earlier one died between recording that and doing it") {
  Sandbox run;
  fs::create_directory(run.base / "shut");
  run.write("shut/file", "1");
  run.chmod("shut", 0555);
  {
    view::Transaction tx{run.table};
    view::edit_directory(tx, view::find(run.table, run.table.settings().bases[0].root.ref, "shut")).base_mode.widen();
    ++tx.edit_state().local_changes;
  }
  bool was_widened = false;  // root would get in anyway
  const auto watch = [&](const mover::Operation&) { was_widened |= (on_base(run, "shut").st_mode & 0777) == 0755; };
  CHECK(run.finish(std::make_unique<WatchedEngine>(make_engine("threads"), watch)).complete());
  CHECK(was_widened);
  CHECK((on_base(run, "shut").st_mode & 0777) == 0555);
  CHECK(read_tree(run.base) == Tree{{"shut", "/"}, {"shut/file", "1"}});
}

TEST_CASE("many files in many directories all arrive", "[engine]") {
  auto engine = make_engine(engine_under_test());
  Sandbox run;
  Tree expected;
  for (int directory = 0; directory < 300; ++directory) {
    const std::string name = std::to_string(directory);
    expected[name] = "/";
    run.mkdir(name);
    for (const char* file : {"/a", "/b", "/c"}) run.write(name + file, expected[name + file] = name + file);
  }
  REQUIRE(run.finish(std::move(engine)).complete());
  CHECK((read_tree(run.base) == expected));
}

TEST_CASE("an evicted file keeps its inode number and time, and one that is open is not evicted", "[engine]") {
  auto engine = make_engine(engine_under_test());
  Sandbox run{kAtOnce + rule("**", "move")};
  run.write("read", "held");
  run.write("free", "goes");
  const struct stat before = run.status("free");
  Fd reader{static_cast<int>(run.open("read", O_RDONLY))};
  const view::Report& report = run.table.header().report;
  run.with_mover(std::move(engine), Role::supervisor, [&](Mover& mover) {
    REQUIRE(run_until(mover, [&] { return report.files_flushed == 2 && report.files_evicted > 0; }));
    CHECK(report.files_evicted == 1);
    reader = Fd{};
    CHECK(run_until(mover, [&] { return report.files_evicted == 2; }));
  });
  const struct stat after = run.status("free");
  CHECK(after.st_ino == before.st_ino);
  CHECK(after.st_dev == on_base(run, "free").st_dev);
  CHECK(to_nanoseconds(after.st_mtim) == to_nanoseconds(before.st_mtim));
}

TEST_CASE("an input stays until what was made from it has arrived, however many steps that took") {
  Sandbox run{kAtOnce + rule("*.late", "defer")};
  write_file(run.base / "input", "irreplaceable");
  run.write("first.late", "from input");
  run.unlink("input");
  run.with_mover(make_engine("threads"), Role::supervisor, [&](Mover& mover) {
    for (const char* marker : {"marker1", "marker2"}) {
      run.write(marker, "");
      REQUIRE(run_until(mover, [&] { return fs::exists(run.base / marker); }));
      CHECK(fs::exists(run.base / "input"));
      run.write("second.late", "from first");
      run.unlink("first.late");
    }
    run.rename("second.late", "output");
    CHECK(run_until(mover, [&] { return !fs::exists(run.base / "input"); }));
    CHECK(read_file(run.base / "output") == "from first");
  });
}

TEST_CASE("recovery keeps both versions of whatever changed on the base, and removes nothing newer") {
  Sandbox run;
  write_file(run.base / "replaced", "original");
  write_file(run.base / "removed", "original");
  run.write("replaced", "crashed");
  run.write("created", "crashed");
  run.mkdir("directory");
  run.write("directory/file", "crashed");
  run.unlink("removed");
  for (const char* name : {"replaced", "created", "directory", "removed"}) write_file(run.base / name, "a later run's");

  REQUIRE(run.finish(make_engine("threads"), Role::recovery).complete());

  std::multiset<std::string> kept;
  for (const auto& [path, contents] : read_tree(run.base)) {
    CHECK((contents == "a later run's") == (path.find(".sea-recovered-") == std::string::npos));
    kept.insert(contents);
  }
  CHECK(kept.count("a later run's") == 4);
  CHECK(kept.count("crashed") == 3);
}

TEST_CASE("a wiped tier is an error, and nothing that the base had is removed or replaced") {
  Sandbox run;
  write_file(run.base / "input", "irreplaceable");
  write_file(run.base / "state", "old");
  run.write("input.gz", "compressed");
  run.write("state", "new");
  run.unlink("input");
  fs::remove_all(std::string{run.table.directory()}.append(view::kFilesName));

  run.with_mover(make_engine("threads"), Role::supervisor, [](Mover& mover) {
    static_cast<void>(mover.loop().run(mover.finish()));
    CHECK(mover.compromised());
  });
  CHECK(read_tree(run.base) == Tree{{"input", "irreplaceable"}, {"state", "old"}});
}

TEST_CASE("a file that the job only touched does not replace what another node wrote there") {
  Sandbox run;
  for (const char* name : {"log", "marker"}) CHECK(Fd{static_cast<int>(run.open(name, O_WRONLY | O_CREAT))});
  write_file(run.base / "log", "another task's line");
  REQUIRE(run.finish(make_engine("threads")).complete());
  CHECK(read_tree(run.base) == Tree{{"log", "another task's line"}, {"marker", ""}});
}

TEST_CASE("a directory that another node removed is made again for the job's files") {
  Sandbox run;
  fs::create_directories(run.base / "shared/tmp");
  run.write("shared/tmp/result", "mine");
  fs::remove_all(run.base / "shared");
  REQUIRE(run.finish(make_engine("threads")).complete());
  CHECK(read_file(run.base / "shared/tmp/result") == "mine");
}

TEST_CASE("a directory may be renamed on the base while files are on their way into it", "[engine]") {
  auto engine = make_engine(engine_under_test());
  constexpr int kRounds = 200;
  Sandbox run{kAtOnce + rule("**", "move")};
  fs::create_directory(run.base / "0");
  Tree expected{{std::to_string(kRounds), "/"}};
  // In a process of its own: the job's side of the table is guest code, which no sanitizer can follow.
  const pid_t job = fork();
  for (int round = 0; round < kRounds; ++round) {
    const std::string name = std::to_string(round);
    expected[std::to_string(kRounds) + "/file" + name] = name;
    if (job == 0 && (run.write(std::string{name}.append("/file").append(name), name) != 0 ||
                     run.rename(name, std::to_string(round + 1)) != 0))
      _exit(1);
    if (job == 0) sys::sleep(kMillisecond / 2);
  }
  if (job == 0) _exit(0);
  int status = -1;
  run.with_mover(std::move(engine), Role::supervisor, [&](Mover& mover) {
    REQUIRE(run_until(mover, [&] { return waitpid(job, &status, WNOHANG) == job; }));
    CHECK(mover.loop().run(mover.finish()).complete());
  });
  CHECK(status == 0);
  CHECK((read_tree(run.base) == expected));
}

TEST_CASE("a file's lock has ended by the time the mover has closed it", "[engine]") {
  auto engine = make_engine(engine_under_test());
  const Sandbox run;
  const std::string path = run.base / "locked";
  const Fd other{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600)};
  mover::Loop loop{std::move(engine)};
  const auto count_lingering = [&]() -> Task<int> {
    int lingering = 0;
    for (int round = 0; round < 5000; ++round) {
      const int fd = sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CLOEXEC);
      flock(fd, LOCK_EX);
      co_await loop.close(fd);
      lingering += flock(other.get(), LOCK_EX | LOCK_NB) != 0 ? 1 : 0;
      flock(other.get(), LOCK_UN);
    }
    co_return lingering;
  };
  CHECK(loop.run(count_lingering()) == 0);
}

}  // namespace sea::test
