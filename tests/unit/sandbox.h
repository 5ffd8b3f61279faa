// A run with no supervisor and no preload library: the test is the job, and starts movers as it likes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "run/tiers/run_directory.h"
#include "uring_flusher/mover.h"
#include "view/resolve/location.h"

namespace sea::test {

// Path to contents: a file's bytes, "-> target" for a link, "/" for a directory.
using Tree = std::map<std::string, std::string>;
Tree read_tree(const std::filesystem::path& root);
// Whether a path is one of the mover's temporary names, or leads through one.
bool is_temporary(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& contents);

// A directory that is removed with all that it holds.
class Scratch {
 public:
  explicit Scratch(bool is_on_disk = false);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class Sandbox {
 public:
  // Changes to a base's files are gathered only if it is slow. One on a disk can give out an inode number again.
  enum class Base : uint8_t { local, slow, on_disk };
  explicit Sandbox(const std::string& policy = "", Base kind = Base::local);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() { table.detach(); }

  // The job's calls, on paths relative to the base. Each returns what the kernel would.
  long open(const std::string& path, int flags, mode_t mode = 0644);
  long write(const std::string& path, const std::string& contents);
  long mkdir(const std::string& path, mode_t mode = 0755);
  long symlink(const std::string& target, const std::string& path);
  long link(const std::string& from, const std::string& to);
  long rename(const std::string& from, const std::string& to);
  long unlink(const std::string& path);
  long rmdir(const std::string& path);
  long chmod(const std::string& path, mode_t mode);
  struct stat status(const std::string& path);
  std::vector<std::string> list(const std::string& path);

  // Runs `use` with a mover on this thread.
  void with_mover(std::unique_ptr<mover::Engine> engine, mover::Role role,
                  const std::function<void(mover::Mover&)>& use, Nanoseconds retry_timeout = 5 * kSecond);
  mover::Outcome finish(std::unique_ptr<mover::Engine> engine, mover::Role role = mover::Role::supervisor);

  Scratch scratch;
  std::optional<Scratch> disk;
  std::filesystem::path base;
  view::Table table;

 private:
  long at(const std::string& path, view::Follow follow, FunctionRef<view::Result(view::Location&)> use);
  Fd lock_;
};

// "io_uring" or "threads". Null, with a warning that gives the reason, if this machine has no io_uring.
std::unique_ptr<mover::Engine> make_engine(const std::string& name);
// Runs the mover's loop until `condition` holds. False if that takes half a minute.
bool run_until(mover::Mover& mover, const std::function<bool()>& condition);
// Runs `work` in a child process. True if it returned, and false if it was killed.
bool survives(const std::function<void()>& work);

}  // namespace sea::test
