// The small values that the table's records are made of.
#pragma once

#include <sys/stat.h>

#include <array>
#include <bit>
#include <cstdint>

#include "support/sys.h"

namespace sea::view {

inline constexpr size_t kCellBytes = 8;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Where a record is in the table. Null reads as a record of zeros.
template <class Record>
struct Ref {
  uint32_t cell = 0;
  explicit operator bool() const { return cell != 0; }
  bool operator==(const Ref&) const = default;
};

// A Ref that can be kept outside the lock: it notices when its record has been freed.
template <class Record>
struct Handle {
  Ref<Record> ref;
  uint32_t serial = 0;
  explicit operator bool() const { return serial != 0; }
  bool operator==(const Handle&) const = default;
};

// A 64-bit number that needs no padding beside 32-bit ones.
template <class Number>
class Unpadded {
 public:
  constexpr Unpadded(Number number = 0) : halves_{std::bit_cast<Halves>(number)} {}
  constexpr operator Number() const { return std::bit_cast<Number>(halves_); }

 private:
  using Halves = std::array<uint32_t, 2>;
  Halves halves_;
};

struct Bytes {
  uint32_t cell = 0;
  uint32_t size = 0;
};

enum class Kind : uint8_t { none, file, directory, symlink, special };

constexpr Kind kind_of(mode_t mode) {
  return S_ISREG(mode) ? Kind::file : S_ISDIR(mode) ? Kind::directory : S_ISLNK(mode) ? Kind::symlink : Kind::special;
}

// Tells one state of a file on the base from another.
struct Version {
  uint64_t inode = 0;
  int64_t size = -1;  // negative if only a listing has shown the file
  Nanoseconds mtime = 0;

  static Version of(const struct stat& status) {
    return {status.st_ino, status.st_size, to_nanoseconds(status.st_mtim)};
  }

  // Some file systems renumber their inodes, and some forget fractions of a second, but none does both.
  [[nodiscard]] bool matches(const Version& other) const {
    if (size < 0 || other.size < 0) return inode == other.inode;
    if (size != other.size) return false;
    if (mtime % kSecond != 0 && other.mtime % kSecond != 0) return mtime == other.mtime;
    return inode == other.inode && mtime / kSecond == other.mtime / kSecond;
  }
};

struct Identity {
  uint64_t device = 0;
  uint64_t inode = 0;
  static Identity of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  bool operator==(const Identity&) const = default;
};

// The same in a record. Linux's device numbers have 32 bits.
struct StoredIdentity {
  uint32_t device = 0;
  Unpadded<uint64_t> inode;

  constexpr StoredIdentity() = default;
  StoredIdentity(uint64_t on_device, uint64_t number) : device{static_cast<uint32_t>(on_device)}, inode{number} {}
  StoredIdentity(Identity identity) : StoredIdentity{identity.device, identity.inode} {}
  operator Identity() const { return {device, inode}; }
  bool operator==(const Identity& other) const { return device == other.device && inode == other.inode; }
};

}  // namespace sea::view
