#include "sandbox.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "policies/rules/policy.h"
#include "run/ending.h"
#include "support/files.h"
#include "table/inode_map.h"
#include "table/temporary_names.h"
#include "view/clients.h"
#include "view/operations/attributes.h"
#include "view/operations/listing.h"
#include "view/operations/names.h"
#include "view/operations/open.h"
#include "view/operations/rename.h"

namespace sea::test {

namespace fs = std::filesystem;
using view::Follow;
using view::Location;

Tree read_tree(const fs::path& root) {
  Tree tree;
  for (const auto& entry : fs::recursive_directory_iterator{root}) {
    tree[entry.path().lexically_relative(root)] = entry.is_symlink() ? "-> " + read_link(entry.path())
                                                  : entry.is_directory()
                                                      ? "/"
                                                      : read_file(entry.path()).value_or("(unreadable)");
  }
  return tree;
}

bool is_temporary(const std::filesystem::path& path) {
  return std::any_of(path.begin(), path.end(), [](const auto& name) { return view::is_temporary_name(name.native()); });
}

void write_file(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream{path} << contents;
}

Scratch::Scratch(bool is_on_disk) {
  // In memory if possible, since the tests sync thousands of files.
  std::string name = (!is_on_disk && access("/dev/shm", W_OK) == 0 ? fs::path{"/dev/shm"} : fs::temp_directory_path()) /
                     "sea-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error{"cannot make " + name};
  path_ = fs::canonical(name);
}

Scratch::~Scratch() {
  std::error_code ignored;
  for (const auto& entry : fs::recursive_directory_iterator{path_, ignored}) {
    if (entry.is_directory(ignored) && !entry.is_symlink(ignored))
      fs::permissions(entry, fs::perms::owner_all, ignored);
  }
  fs::remove_all(path_, ignored);
}

Sandbox::Sandbox(const std::string& policy_text, Base kind)
    : base{(kind == Base::on_disk ? disk.emplace(true) : scratch).path() / "base"} {
  run::prepare_to_move();
  setenv("SEA_CHECK_INVARIANTS", "1", 0);
  const fs::path tier = scratch.path() / "tier";
  fs::create_directory(base);
  fs::create_directory(tier);
  const policy::Policy policy = policy::parse(policy_text, "test");
  run::RunDescription description{
      {base}, {{tier, {Medium::memory, "tmpfs", 16 << 20, 16 << 20}, 1 << 30}}, policy::compile(policy, {})};
  description.has_pack_rule = std::ranges::count(policy.rules, Action::pack, &policy::Rule::action) > 0;
  description.has_direct_rule = policy_text.find("direct") != std::string::npos;
  description.delay = policy.flush.delay;
  description.checkpoint = policy.flush.checkpoint;
  description.library = "/opt/sea/lib/sea/libsea.so";
  description.treats_all_as_slow = description.gathers_changes = kind == Base::slow;
  description.command = "test";
  lock_ = run::create_run(description, table);
}

long Sandbox::at(const std::string& path, Follow follow, FunctionRef<view::Result(Location&)> use) {
  return view::with_location(table, {AT_FDCWD, (base / path).c_str()}, follow, use);
}

long Sandbox::open(const std::string& path, int flags, mode_t mode) {
  return at(path, view::follow_for_open(flags),
            [&](Location& found) { return view::open(found, flags | O_CLOEXEC, mode); });
}

long Sandbox::write(const std::string& path, const std::string& contents) {
  const Fd file{static_cast<int>(open(path, O_WRONLY | O_CREAT | O_TRUNC))};
  return file ? std::min(sys::call(SYS_write, file.get(), contents.data(), contents.size()), 0L) : file.get();
}

long Sandbox::mkdir(const std::string& path, mode_t mode) {
  return at(path, Follow::never, [&](Location& found) { return view::make_directory(found, mode); });
}

long Sandbox::symlink(const std::string& target, const std::string& path) {
  return at(path, Follow::never, [&](Location& found) { return view::make_symlink(found, target.c_str()); });
}

long Sandbox::link(const std::string& from, const std::string& to) {
  return view::with_locations(table, {AT_FDCWD, (base / from).c_str()}, Follow::no, {AT_FDCWD, (base / to).c_str()},
                              [](Location& source, Location& target) { return view::make_link(source, target, 0); });
}

long Sandbox::rename(const std::string& from, const std::string& to) {
  return view::with_locations(table, {AT_FDCWD, (base / from).c_str()}, Follow::never, {AT_FDCWD, (base / to).c_str()},
                              [](Location& source, Location& target) { return view::rename(source, target, 0); });
}

long Sandbox::unlink(const std::string& path) {
  return at(path, Follow::never, [](Location& found) { return view::remove_file(found); });
}

long Sandbox::rmdir(const std::string& path) {
  return at(path, Follow::never, [](Location& found) { return view::remove_directory(found); });
}

long Sandbox::chmod(const std::string& path, mode_t mode) {
  return at(path, Follow::yes, [&](Location& found) {
    return view::alter(found, {.sets_mode = true},
                       [&](const char* real) -> long { return sys::chmod(AT_FDCWD, real, mode); });
  });
}

struct stat Sandbox::status(const std::string& path) {
  struct stat result {};
  at(path, Follow::no, [&](Location& found) {
    return view::inspect_status(
        found,
        [&](At real) -> long {
          const int error = sys::stat(real.dir, real.path, result);
          if (error == 0) view::present(table, result);
          return error;
        },
        [&](const struct stat& known) -> long { return view::present(table, result = known), 0; });
  });
  return result;
}

std::vector<std::string> Sandbox::list(const std::string& path) {
  std::vector<std::string> names;
  at(path, Follow::yes, [&](Location& found) -> long {
    view::Cursor cursor;
    alignas(dirent64) std::array<char, 512> records{};
    for (long size = 0;
         (size = cursor.read(table, found.node.entry, records.data(), records.size()).answer_or(0)) > 0;) {
      for (long offset = 0; offset < size; offset += reinterpret_cast<const dirent64*>(&records[offset])->d_reclen) {
        const std::string name = &records[offset + offsetof(dirent64, d_name)];
        if (name != "." && name != "..") names.push_back(name);
      }
    }
    return 0;
  });
  std::sort(names.begin(), names.end());
  return names;
}

void Sandbox::with_mover(std::unique_ptr<mover::Engine> engine, mover::Role role,
                         const std::function<void(mover::Mover&)>& use, Nanoseconds retry_timeout) {
  if (!view::become_mover(table)) throw std::runtime_error{"the run has a mover already"};
  // A failed REQUIRE must not leave a robust lock held in memory that is about to be unmapped.
  const std::unique_ptr<view::Table, void (*)(view::Table*)> resign{
      &table, [](view::Table* run) { view::resign_as_mover(*run); }};
  mover::Mover mover{table, std::move(engine), role, retry_timeout};
  use(mover);
}

mover::Outcome Sandbox::finish(std::unique_ptr<mover::Engine> engine, mover::Role role) {
  mover::Outcome outcome;
  with_mover(std::move(engine), role, [&](mover::Mover& mover) { outcome = mover.loop().run(mover.finish()); });
  return outcome;
}

std::unique_ptr<mover::Engine> make_engine(const std::string& name) {
  int error = 0;
  auto engine = name == "threads" ? mover::make_thread_engine() : mover::make_uring_engine(error);
  if (!engine) std::cout << "skipped on io_uring: " << std::generic_category().message(error) << '\n';
  return engine;
}

bool run_until(mover::Mover& mover, const std::function<bool()>& condition) {
  const auto wait = [&]() -> Task<bool> {
    for (const Nanoseconds deadline = sys::now() + 30 * kSecond; sys::now() < deadline;) {
      if (condition()) co_return true;
      co_await mover.loop().sleep(kMillisecond);
    }
    co_return false;
  };
  return mover.loop().run(wait());
}

bool survives(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (!killed && status != 0) throw std::runtime_error{"a child failed with status " + std::to_string(status)};
  return !killed;
}

}  // namespace sea::test
