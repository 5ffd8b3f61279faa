// A file, directory or symbolic link in memory, with what a crash of its server would leave of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/sys.h"

namespace sea::simulation {

enum class Device : uint8_t { root = 1, base, tier, plain };
enum class Actor : uint8_t { test, job, mover, other_node };

inline constexpr uid_t kUser = 1000;  // owns every file

// The bytes of a file. They move to memory that stays put when the file is mapped.
class Contents {
 public:
  Contents() = default;
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents();

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::string text() const;
  size_t read(size_t offset, char* out, size_t size) const;
  void write(size_t offset, std::string_view bytes);
  void resize(size_t size);
  // Every process gets the same address, with room behind it for the file to grow.
  char* map();
  static bool is_mapped(const void* address);

 private:
  size_t size_ = 0;
  std::string start_;  // zeros follow
  char* mapping_ = nullptr;
};

struct Inode;

struct Name {
  Inode* inode = nullptr;
  // What else a crash could leave here, until the directory is synced. Null stands for nothing.
  std::vector<const Inode*> earlier;
};

struct Inode {
  Device device = Device::root;
  ino_t number = 0;
  bool number_is_reused = false;
  mode_t mode = 0;
  nlink_t links = 0;
  Nanoseconds atime = 0;
  Nanoseconds mtime = 0;
  Nanoseconds ctime = 0;
  Contents contents;  // or a link's target
  std::map<std::string, Name, std::less<>> names;
  Inode* parent = nullptr;  // with `name`, where it was last linked
  std::string name;
  Inode* leads_to = nullptr;  // for a link in /proc

  int descriptors = 0;
  int opens = 0;  // not with O_PATH
  int writers = 0;
  int lease = F_UNLCK;

  std::string durable;
  bool lost_writes = false;  // a sync failed, and as in Linux no later one writes those pages
  std::vector<std::pair<size_t, std::string>> rewritten;  // since then, and so written by the next sync
  bool unsynced_names = false;                            // the mover has added or removed some

  Actor maker = Actor::test;
  Nanoseconds made_at = 0;
  bool written_by_job = false;
  bool is_updated = false;   // the mover sends it the job's changes in place
  bool is_extended = false;  // the mover has opened it again to write
  bool seen_by_mover = false;

  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_symlink() const { return S_ISLNK(mode); }
  [[nodiscard]] bool allows(mode_t owner_bits) const { return (mode & owner_bits) == owner_bits; }
  [[nodiscard]] Inode* find(std::string_view child) const;
  [[nodiscard]] std::string path() const;
  [[nodiscard]] struct stat status() const;
};

}  // namespace sea::simulation
