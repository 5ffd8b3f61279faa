#include "model/directory.h"

#include <sys/file.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "launch/node.h"
#include "support/error.h"
#include "support/files.h"

namespace sea::model {
namespace {

constexpr size_t kLargestStored = 64 << 20;
constexpr const char* kCannotWrite = "; check that directory's room and permissions, or set SEA_MODEL to another";

// What a model has learned from scripts is the user's alone, until they choose to share it.
void make_private(const Path& path) {
  if (is_present(path)) return;
  make_private(path.parent_path());
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    throw Refusal{IoError{errno, "create", path}.message() + kCannotWrite};
}

}  // namespace

Directory Directory::of_user() {
  if (const std::string chosen = variable("SEA_MODEL"); chosen.starts_with('/')) return Directory{chosen};
  if (!variable("SEA_MODEL").empty()) throw Refusal{"SEA_MODEL is not an absolute path; start it with /"};
  if (const std::string state = state_directory(); !state.empty()) return Directory{state + "/model"};
  throw Refusal{"there is no place for a model; set SEA_MODEL, XDG_STATE_HOME or HOME to an absolute path"};
}

void Directory::exclusively(FunctionRef<void()> change) const {
  make_private(path_);
  const Path name = path_ / "lock";
  const Fd lock{sys::open(AT_FDCWD, name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!lock) throw Refusal{IoError{-lock.get(), "open", name}.message() + kCannotWrite};
  // Some shared file systems have no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Refusal{"another `sea model` is changing " + printable(path_.native()) + "; wait for it to end"};
  try {
    change();
  } catch (const std::filesystem::filesystem_error& error) {
    throw Refusal{IoError{error.code().value(), "change", error.path1()}.message() + kCannotWrite};
  }
}

bool is_present(const Path& path) { return access(path.c_str(), F_OK) == 0 || errno != ENOENT; }

void replace_folder(const Path& folder, FunctionRef<void(const Path&)> fill) {
  const Path part = folder.native() + ".part";
  remove_all(part);
  create_directory(part);
  try {
    fill(part);
  } catch (...) {
    remove_all(part);
    throw;
  }
  remove_all(folder);
  rename(part, folder);
}

void read_stored(const Path& path, FunctionRef<void(const nlohmann::json&)> take) {
  constexpr const char* kCure = "fetch and train the model again";
  try {
    take(nlohmann::json::parse(read_source(path, kLargestStored, "the model's file", kCure)));
  } catch (const nlohmann::json::exception&) {
    throw Refusal{printable(path.native()) + " is damaged; " + kCure};
  }
}

void write_stored(const Path& path, const nlohmann::json& contents) {
  const Path part = path.native() + ".part";
  std::ofstream file{part};
  file << contents.dump(1) << '\n';
  file.close();
  if (!file) throw Refusal{IoError{errno, "write", path}.message() + kCannotWrite};
  rename(part, path);
}

}  // namespace sea::model
