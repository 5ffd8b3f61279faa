// ftw and nftw.
#include <ftw.h>
#include <search.h>
#include <sys/stat.h>

#include <cstdint>
#include <utility>

#include "intercept/common/symbols.h"
#include "intercept/libc/composite/directories.h"
#include "intercept/libc/composite/growing_text.h"

namespace sea::preload::composite {
namespace {

using FtwVisitor = int(const char*, const struct stat*, int);
using NftwVisitor = int(const char*, const struct stat*, int, FTW*);
using Nftw = int(const char*, NftwVisitor*, int, int);

// The directories that a walk which follows links has entered. It enters each only once.
class SeenDirectories {
 public:
  SeenDirectories() = default;
  SeenDirectories(const SeenDirectories&) = delete;
  SeenDirectories& operator=(const SeenDirectories&) = delete;
  ~SeenDirectories() {
    keeping_errno([&] { ::tdestroy(tree_, std::free); });
  }

  [[nodiscard]] bool contains(const struct stat& status) const {
    const Identity identity{status.st_dev, status.st_ino};
    return ::tfind(&identity, &tree_, compare) != nullptr;
  }

  bool add(const struct stat& status) {
    Allocated<Identity> identity{static_cast<Identity*>(std::malloc(sizeof(Identity)))};
    if (!identity) return false;
    *identity = {status.st_dev, status.st_ino};
    return ::tsearch(identity.get(), &tree_, compare) != nullptr && identity.release() != nullptr;
  }

 private:
  struct Identity {
    uint64_t device;
    uint64_t inode;
  };
  static int compare(const void* left, const void* right) { return std::memcmp(left, right, sizeof(Identity)); }

  void* tree_ = nullptr;
};

// The names left in a directory: from its stream, or from memory once it has had to give its descriptor up.
class Listing {
 public:
  Listing(Stream stream, Listing* parent) : stream_{std::move(stream)}, parent_{parent} {}

  [[nodiscard]] bool is_open() const { return stream_ != nullptr; }
  [[nodiscard]] int fd() const { return ::dirfd(stream_.get()); }

  // Null at the end. As in glibc, a failed read counts as the end.
  const char* next_name() {
    if (is_open()) {
      const dirent* const entry = ::readdir(stream_.get());
      return entry == nullptr ? nullptr : entry->d_name;
    }
    if (position_ == saved_.size()) return nullptr;
    const char* const name = saved_.c_str() + position_;
    position_ += std::strlen(name) + 1;
    return name;
  }

  // Leaves fewer than `limit` open among this listing and its ancestors, by closing the outermost.
  bool make_room(int limit) {
    Listing* outer = this;
    for (int count = 1; outer != nullptr && outer->is_open(); ++count, outer = outer->parent_) {
      if (count == limit) return outer->save_and_close();
    }
    return true;
  }

 private:
  bool save_and_close() {
    while (const char* const name = next_name()) {
      if (!saved_.append({name, std::strlen(name) + 1})) return false;
    }
    stream_.reset();
    return true;
  }

  Stream stream_;
  Listing* parent_;
  GrowingText<8> saved_;  // small, since each level of the tree has one on the stack
  size_t position_ = 0;
};

// Each step returns 0 to go on, -1 with errno, or what the visitor returned.
class Walk {
 public:
  Walk(FtwVisitor* visitor, int descriptors) : ftw_visitor_{visitor}, descriptors_{std::max(descriptors, 1)} {}
  Walk(NftwVisitor* visitor, int descriptors, int flags)
      : nftw_visitor_{visitor}, descriptors_{std::max(descriptors, 1)}, flags_{flags} {}

  int run(std::string_view root) {
    if (root.empty()) return answer(-ENOENT);
    while (root.size() > 1 && root.ends_with('/')) root.remove_suffix(1);
    if (!path_.append(root)) return -1;
    const FTW place{.base = static_cast<int>(root.rfind('/') + 1), .level = 0};
    return has(FTW_CHDIR) ? visit_root_and_return(place) : visit_root(place);
  }

 private:
  // How the system is to find the entry at the end of path_.
  struct Address {
    int at;
    const char* path;
  };

  [[nodiscard]] bool has(int flag) const { return (flags_ & flag) != 0; }
  [[nodiscard]] bool asks(int result, int action) const { return has(FTW_ACTIONRETVAL) && result == action; }

  [[nodiscard]] Address address(const Listing* parent, FTW place) const {
    const char* const name = path_.c_str() + place.base;
    if (parent != nullptr && parent->is_open()) return {parent->fd(), name};
    if (!has(FTW_CHDIR)) return {AT_FDCWD, path_.c_str()};
    return {AT_FDCWD, name[0] == '\0' ? "." : name};
  }

  bool examine(Address entry, struct stat& status) const {
    return ::fstatat(entry.at, entry.path, &status, has(FTW_PHYS) ? AT_SYMLINK_NOFOLLOW : 0) == 0;
  }

  bool is_broken_link(Address entry, struct stat& status) const {
    return !has(FTW_PHYS) && ::fstatat(entry.at, entry.path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISLNK(status.st_mode);
  }

  static int kind_of(const struct stat& status) {
    if (S_ISDIR(status.st_mode)) return FTW_D;
    return S_ISLNK(status.st_mode) ? FTW_SL : FTW_F;
  }

  int report(const struct stat& status, int kind, FTW place) const {
    if (nftw_visitor_ != nullptr) return nftw_visitor_(path_.c_str(), &status, kind, &place);
    return ftw_visitor_(path_.c_str(), &status, kind == FTW_SLN ? FTW_NS : kind);
  }

  int visit_root_and_return(FTW place) {
    const Descriptor origin{open_directory(AT_FDCWD, ".")};
    // A directory that cannot be read can still be returned to by name.
    const Allocated<char> origin_name{!origin && errno == EACCES ? ::getcwd(nullptr, 0) : nullptr};
    if (!origin && !origin_name) return -1;
    if (origin && descriptors_ > 1) --descriptors_;

    const int result = enter_parent_of_root(place) ? visit_root(place) : -1;
    keeping_errno([&] { return origin ? ::fchdir(origin.get()) : ::chdir(origin_name.get()); });
    return result;
  }

  bool enter_parent_of_root(FTW place) const {
    if (place.base == 0) return true;
    const Allocated<char> parent{::strndup(path_.c_str(), std::max(place.base - 1, 1))};
    return parent && ::chdir(parent.get()) == 0;
  }

  int visit_root(FTW place) {
    const Address root = address(nullptr, place);
    struct stat status {};
    const bool found = examine(root, status);
    if (!found && !(errno == ENOENT && is_broken_link(root, status))) return -1;
    root_device_ = status.st_dev;
    const int result = visit(nullptr, status, found ? kind_of(status) : FTW_SLN, place);
    return asks(result, FTW_SKIP_SIBLINGS) ? 0 : result;
  }

  int visit_child(Listing& parent, FTW place) {
    const Address child = address(&parent, place);
    struct stat status {};
    int kind = FTW_NS;
    if (examine(child, status)) {
      kind = kind_of(status);
    } else if (errno != EACCES && errno != ENOENT) {
      return -1;
    } else if (is_broken_link(child, status)) {
      kind = FTW_SLN;
    }
    if (has(FTW_MOUNT) && kind != FTW_NS && status.st_dev != root_device_) return 0;
    return visit(&parent, status, kind, place);
  }

  int visit(Listing* parent, const struct stat& status, int kind, FTW place) {
    if (kind == FTW_D && !has(FTW_PHYS)) {
      if (seen_.contains(status)) return 0;
      if (!seen_.add(status)) return -1;
    }
    const int result = kind == FTW_D ? visit_directory(parent, status, place) : report(status, kind, place);
    return asks(result, FTW_SKIP_SUBTREE) ? 0 : result;
  }

  int visit_directory(Listing* parent, const struct stat& status, FTW place) {
    if (parent != nullptr && !parent->make_room(descriptors_)) return -1;
    int result = 0;
    {  // the stream is closed before the visit that follows the children
      const Address directory = address(parent, place);
      Listing listing{open_stream(directory.at, directory.path), parent};
      if (!listing.is_open()) return errno == EACCES ? report(status, FTW_DNR, place) : -1;
      if (!has(FTW_DEPTH)) result = report(status, FTW_D, place);
      if (result != 0) return result;
      if (has(FTW_CHDIR) && ::fchdir(listing.fd()) != 0) return -1;
      result = visit_children(listing, place.level + 1);
    }
    // glibc makes this visit from inside the directory.
    if (result == 0 && has(FTW_DEPTH)) result = report(status, FTW_DP, place);

    const bool goes_on = result == 0 || (has(FTW_ACTIONRETVAL) && result != -1 && result != FTW_STOP);
    if (goes_on && has(FTW_CHDIR) && parent != nullptr && !return_to(*parent, place)) return -1;
    return result;
  }

  int visit_children(Listing& listing, int level) {
    if (!path_.view().ends_with('/') && !path_.append("/")) return -1;
    const FTW place{.base = static_cast<int>(path_.size()), .level = level};
    int result = 0;
    while (result == 0) {
      const char* const name = listing.next_name();
      if (name == nullptr) break;
      if (is_dot_or_dot_dot(name)) continue;
      path_.truncate(place.base);
      result = path_.append(name) ? visit_child(listing, place) : -1;
    }
    path_.truncate(place.base - 1);
    return asks(result, FTW_SKIP_SIBLINGS) ? 0 : result;
  }

  // Without the parent's descriptor, ".." goes astray after a followed link, just as it does in glibc.
  static bool return_to(const Listing& parent, FTW from) {
    return (parent.is_open() && ::fchdir(parent.fd()) == 0) || ::chdir(from.base == 1 ? "/" : "..") == 0;
  }

  FtwVisitor* ftw_visitor_ = nullptr;
  NftwVisitor* nftw_visitor_ = nullptr;
  int descriptors_;
  int flags_ = 0;
  dev_t root_device_ = 0;
  SeenDirectories seen_;
  GrowingText<512> path_;
};

constexpr int kFirstFlags = FTW_PHYS | FTW_MOUNT | FTW_CHDIR | FTW_DEPTH;

int checked_walk(const char* root, NftwVisitor* visitor, int descriptors, int flags) {
  if ((flags & ~(kFirstFlags | FTW_ACTIONRETVAL)) != 0) return answer(-EINVAL);
  return Walk{visitor, descriptors, flags}.run(root);
}

}  // namespace

SEA_EXPORT int ftw(const char* root, FtwVisitor* visitor, int descriptors) {
  if (!in_run()) return next<"ftw", int(const char*, FtwVisitor*, int)>()(root, visitor, descriptors);
  return Walk{visitor, descriptors}.run(root);
}
SEA_ALIAS(ftw64, ftw);

#if defined(__x86_64__)
SEA_EXPORT int sea_versioned_nftw(const char* root, NftwVisitor* visitor, int descriptors, int flags) {
  if (!in_run()) return next<"nftw", Nftw, "GLIBC_2.3.3">()(root, visitor, descriptors, flags);
  return checked_walk(root, visitor, descriptors, flags);
}
SEA_ALIAS(sea_versioned_nftw64, sea_versioned_nftw);
SEA_VERSION(nftw, "nftw@@GLIBC_2.3.3");
SEA_VERSION(nftw64, "nftw64@@GLIBC_2.3.3");

// The first version ignores the flags that it does not know.
SEA_EXPORT int sea_versioned_first_nftw(const char* root, NftwVisitor* visitor, int descriptors, int flags) {
  if (!in_run()) return next<"nftw", Nftw, SEA_FIRST_GLIBC>()(root, visitor, descriptors, flags);
  return checked_walk(root, visitor, descriptors, flags & kFirstFlags);
}
SEA_ALIAS(sea_versioned_first_nftw64, sea_versioned_first_nftw);
SEA_VERSION(first_nftw, "nftw@" SEA_FIRST_GLIBC);
SEA_VERSION(first_nftw64, "nftw64@" SEA_FIRST_GLIBC);
#else
SEA_EXPORT int nftw(const char* root, NftwVisitor* visitor, int descriptors, int flags) {
  if (!in_run()) return next<"nftw", Nftw>()(root, visitor, descriptors, flags);
  return checked_walk(root, visitor, descriptors, flags);
}
SEA_ALIAS(nftw64, nftw);
#endif

}  // namespace sea::preload::composite
