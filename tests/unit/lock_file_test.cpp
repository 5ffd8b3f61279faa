// The lock file by which nodes take turns to rename over a name. Each "node" here is a temporary file.
#include "uring_flusher/flush/lock_file.h"

#include "catch.h"
#include "faulty_engine.h"
#include "sandbox.h"
#include "support/files.h"
#include "table/temporary_names.h"

namespace sea::test {
namespace {

class SharedName {
 public:
  // Makes a node's finished copy, and returns its temporary name.
  std::string copy_of(const std::string& contents) {
    std::string name{view::temporary_name(++nodes_, 1).view()};
    write_file(scratch_.path() / name, contents);
    return name;
  }
  void give_lock_to(const std::string& copy) const {
    release();
    std::filesystem::create_symlink(copy, lock_);
  }
  void release() const { std::filesystem::remove(lock_); }
  [[nodiscard]] std::string holder() const { return read_link(lock_); }
  [[nodiscard]] Tree tree() const { return read_tree(scratch_.path()); }

  // Renames a copy into place under the lock. `meanwhile` runs between taking the lock and the rename.
  long publish(
      const std::string& copy, const std::function<void()>& meanwhile,
      const std::function<void(const mover::Operation&)>& watch = [](const mover::Operation&) {}) const {
    mover::Loop loop{std::make_unique<WatchedEngine>(make_engine("threads"), watch)};
    const mover::OpenDirectory directory{
        std::make_shared<Fd>(sys::open(AT_FDCWD, scratch_.path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC))};
    const auto rename = [&]() -> Task<mover::StepResult> {
      meanwhile();
      const long result = co_await loop.rename(directory.at(copy), directory.at(name_));
      co_return mover::StepResult{result};
    };
    // As a repeat, which waits only briefly for a holder.
    return loop.run(mover::with_lock_file(loop, directory, mover::lock_key(name_), copy, true, rename)).result;
  }

 private:
  Scratch scratch_;
  std::string name_ = "result";
  std::filesystem::path lock_ = scratch_.path() / view::temporary_name(hash_bytes(name_, 0), 0).view();
  uint64_t nodes_ = 0;
};

}  // namespace

TEST_CASE("a waiter that gives up on one holder leaves the lock alone if another has it by then") {
  SharedName shared;
  const std::string slow = shared.copy_of("slow");
  const std::string next = shared.copy_of("next");
  const std::string waiter = shared.copy_of("waiter");
  shared.give_lock_to(slow);
  bool changed_hands = false;
  std::optional<std::string> holder_afterwards;
  const auto watch = [&](const mover::Operation& operation) {
    if (changed_hands && !holder_afterwards) {
      holder_afterwards = shared.holder();
      shared.release();
    } else if (std::string_view{operation.name} == "break a lock") {
      shared.give_lock_to(next);
      changed_hands = true;
    }
  };
  const auto check_is_held = [&] { CHECK(shared.holder() == waiter); };
  CHECK(shared.publish(waiter, check_is_held, watch) == 0);
  CHECK(holder_afterwards == next);
  CHECK(shared.tree() == Tree{{"result", "waiter"}, {next, "next"}});
}

TEST_CASE("a holder whose lock was broken cannot rename over the work of the node that broke it") {
  SharedName shared;
  const std::string slow = shared.copy_of("slow");
  const std::string waiter = shared.copy_of("waiter");
  const auto overtake = [&] { CHECK(shared.publish(waiter, [] {}) == 0); };
  CHECK(shared.publish(slow, overtake) == -ENOENT);
  CHECK(shared.tree() == Tree{{"result", "waiter"}});
}

TEST_CASE("a holder does not release a lock that has become another node's") {
  SharedName shared;
  const std::string slow = shared.copy_of("slow");
  const std::string next = shared.copy_of("next");
  shared.publish(slow, [&] { shared.give_lock_to(next); });
  CHECK(shared.holder() == next);
}

}  // namespace sea::test
