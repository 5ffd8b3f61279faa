#include "run/tiers/mount_directory.h"

#include <unistd.h>

#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/path.h"

namespace sea::run {
namespace {

namespace fs = std::filesystem;

template <class Names>
std::string some_of(const Names& names) {
  constexpr size_t kMostNamed = 10;
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (count++ == kMostNamed) return text + ", ...";
    text += (text.empty() ? "" : ", ") + printable(name);
  }
  return text;
}

}  // namespace

MountDirectory::MountDirectory(const std::string& named, const std::vector<std::string>& bases,
                               const std::vector<TierChoice>& tiers) {
  if (named.empty()) return;
  const std::string subject = "the mount directory " + shell_word(named);
  if (bases.size() != 1) throw Refusal{subject + " can show only one base; give one --dir, which names a directory"};
  std::error_code error;
  const std::string path = fs::canonical(named, error);
  if (!error && !fs::is_directory(path, error)) error = std::make_error_code(std::errc::not_a_directory);
  if (error) throw Refusal{subject + ": " + error.message() + "; make it, as an empty directory"};
  if (path == bases[0]) return;
  if (path == "/" || is_within(path, bases[0]) || is_within(bases[0], path))
    throw Refusal{subject + " and the base " + shell_word(bases[0]) +
                  " lie one inside the other; name an empty directory elsewhere"};
  for (const TierChoice& tier : tiers) {
    if (is_within(tier.path, path))
      throw Refusal{subject + " would hide the tier " + shell_word(tier.path) + "; name an empty directory elsewhere"};
  }
  path_ = path;
  base_ = bases[0];
  for (const std::string& name : list_directory(path_)) names_at_start_.insert(name);
  if (!names_at_start_.empty())
    log::warn(subject + " is not empty; the job sees the base there, and not " + some_of(names_at_start_));
}

std::string MountDirectory::on_base(const std::string& file) const {
  std::error_code error;
  const std::string path = fs::weakly_canonical(file, error);
  return !path_.empty() && !error && is_within(path, path_) ? base_ + path.substr(path_.size()) : file;
}

void MountDirectory::move_working_directory() const {
  std::error_code ignored;
  const std::string here = fs::current_path(ignored);
  if (const std::string there = on_base(here); there != here && chdir(there.c_str()) != 0) {
    throw Refusal{IoError{errno, "enter", there}.message() +
                  "; start in a directory that the base has too, or outside the mount directory"};
  }
}

bool MountDirectory::review(const std::set<std::string>& unintercepted) const {
  if (path_.empty() || unintercepted.empty()) return true;
  const std::string cure = "Give such programs relative paths or the base's own, " + printable(base_) +
                           ", or let the job use the base as its mount directory.";
  std::vector<std::string> strays = list_directory(path_);
  std::erase_if(strays, [&](const std::string& name) { return names_at_start_.contains(name); });
  if (strays.empty()) {
    log::warn("Sea cannot see into " + some_of(unintercepted) + ". If it took a path in " + printable(path_) +
              " from a file or a script, it found nothing there. " + cure);
    return true;
  }
  log::error(
      printable(path_) + " has gained " + some_of(strays) + " while " + some_of(unintercepted) +
      " ran outside Sea's view. The job's other programs did not see that, and the base lacks it: move it there. " +
      cure);
  return false;
}

}  // namespace sea::run
