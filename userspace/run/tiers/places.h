// The directories of a run: which are managed, and which are its tiers.
#pragma once

#include <string>
#include <vector>

#include "launch/node.h"

namespace sea::run {

struct TierChoice {
  std::string path;
  FileSystem file_system;
  int64_t budget;
  bool sized_by_user = false;
  size_t level = 0;  // new files are spread over the tiers that share one, unless it is 0
  bool sized_by_prediction = false;
  bool is_size_shared = false;  // its size is for all the runs on the node together
};

// Throws Refusal, in the name of `option`, unless this user may enter it.
std::string canonical_directory(const std::string& path, const std::string& option);

// What all the runs on a device may take together.
int64_t room_on_device(const FileSystem& file_system);

// Among the values of --dir, it stands for every network mount.
inline constexpr std::string_view kEveryNetworkMount = "auto";

// Canonical paths, none inside another; the working directory if none is named. They hold all of `stable`, which is
// made canonical too. Throws Refusal.
std::vector<std::string> choose_bases(const std::vector<std::string>& named,
                                      std::vector<std::string>* stable = nullptr);

struct CacheChoice {
  std::string path;  // empty for no cache
  int64_t size = 0;  // or 0 for the one that it has
};
// From DIR[:SIZE], or none if that is empty. Makes the directory if `creates`. Throws Refusal.
CacheChoice choose_cache(const std::string& named, bool creates = true);

// `named` holds DIR or DIR:SIZE, or several with commas between if they are equals.
// Any mistake in it throws Refusal. If it is empty Sea finds tiers, and may find none; `passed_over` then says why each
// candidate would not do.
std::vector<TierChoice> choose_tiers(const std::vector<std::string>& named, const std::vector<std::string>& bases,
                                     std::vector<std::string>* passed_over = nullptr);

// Gives each tier in memory that the user did not size what the job is expected to leave.
void size_for_job(std::vector<TierChoice>& tiers, int64_t job_memory_bound);

// Why a directory that exists cannot be a tier, or nothing.
std::string objection_to_tier(const std::string& path);

// What is allowed about these tiers, but probably not meant.
std::vector<std::string> doubts_about(const std::vector<TierChoice>& tiers, const std::vector<std::string>& bases);

// Where Sea looks for tiers.
std::vector<std::string> usual_tiers();
// Where it looks for dead runs: those, and the tiers that the settings name.
std::vector<std::string> tiers_to_search();
// The DIR of DIR:SIZE.
std::string tier_directory(const std::string& named);

}  // namespace sea::run
