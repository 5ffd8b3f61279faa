// Checks a .tar.zst and spreads its members out under names of its own choosing, so that no path in an archive is ever
// given to the kernel. It blocks, and knows nothing of the table.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sea::mover {

inline constexpr size_t kMostMembers = 5'000'000;

struct StagedMember {
  size_t parent = 0;  // an earlier member
  std::string name;   // one component
  mode_t type = 0;
  size_t same_as = 0;  // for a hard link, the earlier member that has the file
  std::string path;    // in a tier; empty for a hard link
  uint8_t tier = 0;
};

struct StagingPlace {
  std::string prefix;  // of the paths to make
  int64_t room;
};

struct Extraction {
  std::vector<StagedMember> members;  // the directory itself comes first
  struct stat archive {};
  int error = 0;
  std::string cause;  // ready to show

  Extraction() = default;
  Extraction(const Extraction&) = delete;
  Extraction& operator=(const Extraction&) = delete;
  // Removes whatever has not been moved from its path.
  ~Extraction();
};

// Every member must lie in `top`. With `top_only` it gives just that directory, even if the archive is unreadable.
// Directories and symbolic links go to the first place, and each file to the first with room.
void extract(const std::string& archive_path, const std::string& top, std::vector<StagingPlace> places, bool top_only,
             Extraction& result);

}  // namespace sea::mover
