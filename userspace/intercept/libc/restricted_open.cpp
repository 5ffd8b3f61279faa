// openat2, whose RESOLVE_ flags restrict how a path is followed. The kernel cannot apply them to names that only the
// view has, so the path is followed here, one name at a time, to one that has no links left in it.
#include <sys/sysmacros.h>

#include "intercept/libc/calls.h"
#include "view/operations/open.h"

namespace sea::preload {
namespace {

// As in <linux/openat2.h>, which older systems lack.
struct OpenHow {
  uint64_t flags;
  uint64_t mode;
  uint64_t resolve;
};
constexpr uint64_t kNoMounts = 0x01;
constexpr uint64_t kNoMagicLinks = 0x02;
constexpr uint64_t kNoLinks = 0x04;
constexpr uint64_t kBeneath = 0x08;
constexpr uint64_t kInRoot = 0x10;
constexpr uint64_t kCached = 0x20;  // only asks the kernel not to wait
constexpr uint64_t kKnownRestrictions = kNoMounts | kNoMagicLinks | kNoLinks | kBeneath | kInRoot | kCached;

class RestrictedWalk {
 public:
  RestrictedWalk(int dir, uint64_t restrictions) : dir_{dir}, restrictions_{restrictions} {}

  // Returns 0 or the kernel's error. A last name that is missing is left for the open to make or to refuse.
  long follow(std::string_view path, view::Follow follow_last) {
    constexpr int kMostLinks = 40;
    *rest_ << path;
    if (path[0] == '/' && has(kBeneath)) return -EXDEV;
    *walked_ << (path[0] == '/' && !has(kInRoot) ? "/" : "./");
    if (const long error = look(0)) return error;
    first_mount_ = here_.mount;
    has_seen_root_ = path[0] == '/' || has(kInRoot);
    for (std::string_view rest = rest_->view(), name; !(name = take_component(rest)).empty();) {
      const bool is_last = rest.find_first_not_of('/') == std::string_view::npos;
      const bool follows =
          !is_last || follow_last == view::Follow::yes || (follow_last == view::Follow::no && !rest.empty());
      has_seen_root_ |= name == "..";
      if (name == ".." && depth_ == 0 && has(kBeneath)) return -EXDEV;
      if (name == ".." && depth_ == 0 && has(kInRoot)) name = ".";
      const Place parent = here_;
      const size_t parent_size = walked_->size();
      *walked_ << name;
      long error = look(AT_SYMLINK_NOFOLLOW);
      if (error == 0 && S_ISLNK(here_.mode) && follows) {
        if (has(kNoLinks) || ++links_ > kMostLinks) return -ELOOP;
        if (!is_magic_link_in(parent)) {
          if ((error = enter_link(parent, parent_size, rest)) != 0) return error;
          continue;
        }
        error = has(kNoMagicLinks) ? -ELOOP : has(kBeneath | kInRoot) ? -EXDEV : look(0);
        has_magic_link = true;
      }
      if (error != 0 && (error != -ENOENT || !is_last)) return error;
      if (error == 0 && has(kNoMounts) && here_.mount != first_mount_) return -EXDEV;
      if (!is_last && !S_ISDIR(here_.mode)) return -ENOTDIR;
      depth_ += name == ".." ? -1 : name == "." ? 0 : 1;
      if (!rest.empty()) *walked_ << "/";
    }
    return walked_->overflowed() ? -ENAMETOOLONG : 0;
  }

  [[nodiscard]] At path() const { return {dir_, walked_->c_str()}; }

  bool has_met_view = false;
  bool has_magic_link = false;  // which stays in the path

 private:
  struct Place {
    mode_t mode;
    uint64_t inode;
    uint64_t device;
    uint64_t mount;  // or the device, before Linux 5.8
  };

  [[nodiscard]] bool has(uint64_t restrictions) const { return (restrictions_ & restrictions) != 0; }

  long look(int flags) {
    if (walked_->overflowed()) return -ENAMETOOLONG;
    struct statx status {};
    constexpr unsigned kWanted = STATX_TYPE | STATX_INO | kHasMountId;
    const Handled handled = calls::statx(path(), flags, kWanted, &status);
    has_met_view |= static_cast<bool>(handled);
    const long error = handled ? *handled : sys::call(SYS_statx, dir_, walked_->c_str(), flags, kWanted, &status);
    const uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
    here_ = {status.stx_mode, status.stx_ino, device, device};
    if ((status.stx_mask & kHasMountId) != 0)
      std::memcpy(&here_.mount, reinterpret_cast<const char*>(&status) + kMountIdOffset, sizeof here_.mount);
    return error;
  }

  // /proc/self and its kin, at the top of /proc, are ordinary links.
  static bool is_magic_link_in(const Place& directory) {
    struct stat proc {};
    return sys::stat(AT_FDCWD, "/proc", proc) == 0 && directory.device == proc.st_dev && directory.inode != proc.st_ino;
  }

  // Puts the link's text in front of `rest`, and goes to where that text starts.
  long enter_link(const Place& parent, size_t parent_size, std::string_view& rest) {
    const Pooled<PathText> text;
    const Handled size = calls::readlink(path(), text->data(), PathText::capacity() - 1);
    if (!size || *size <= 0) return -EAGAIN;  // it has just changed
    text->resize(*size);
    if ((*text << rest).overflowed()) return -ENAMETOOLONG;
    rest = (*rest_ = *text).view();
    walked_->resize(parent_size);
    here_ = parent;
    if (rest[0] != '/') return 0;
    if (has(kBeneath) || (has(kNoMounts) && !has_seen_root_)) return -EXDEV;
    *walked_ = PathText{has(kInRoot) ? "./" : "/"};
    depth_ = 0;
    const long error = look(0);
    return error == 0 && has(kNoMounts) && here_.mount != first_mount_ ? -EXDEV : error;
  }

  int dir_;
  uint64_t restrictions_;
  Pooled<PathText> walked_;
  Pooled<PathText> rest_;
  Place here_{};
  uint64_t first_mount_ = 0;
  bool has_seen_root_ = false;  // until the kernel has had need of the root, it takes that for another mount
  int depth_ = 0;               // below `dir_`
  int links_ = 0;
};

// Whether the view has no part in a path, however it is restricted.
bool is_kernels_alone(view::Table& table, At path, const OpenHow& how) {
  const view::Location at{table, path, view::follow_for_open(static_cast<int>(how.flags))};
  return !at.managed && !at.met_a_base && at.kernel_agrees && (how.resolve & kInRoot) == 0;
}

}  // namespace

Handled calls::open_restricted(At path, const void* how_bytes, size_t size) {
  view::Table* run = current_run();
  if (run == nullptr || path.path == nullptr || path.path[0] == '\0' || strnlen(path.path, PATH_MAX) == PATH_MAX)
    return std::nullopt;
  // The kernel checks all else before it finds that a path is empty. If it objects, it will do so again.
  if (const long verdict = sys::call(syscalls::kOpenat2, -1, "", how_bytes, size);
      verdict != -ENOENT && verdict != -EBADF)
    return std::nullopt;
  const OpenHow how = *static_cast<const OpenHow*>(how_bytes);
  const auto flags = static_cast<int>(how.flags);
  const auto mode = static_cast<mode_t>(how.mode);
  const bool is_known = how.flags <= INT_MAX && (how.resolve & ~kKnownRestrictions) == 0;
  if (is_known && (how.resolve & ~kCached) == 0) return open(path, flags, mode);
  if (is_kernels_alone(*run, path, how)) return std::nullopt;
  if (!is_known) return -EINVAL;  // as from a kernel that is older than the flag

  RestrictedWalk walk{path.dir, how.resolve};
  const long error = walk.follow(path.path, view::follow_for_open(flags));
  if (!walk.has_met_view) return std::nullopt;
  if (error != 0) return error;
  if (walk.has_magic_link) {
    const Handled opened = open(walk.path(), flags, mode);
    return opened ? *opened : sys::open(walk.path().dir, walk.path().path, flags, mode);
  }
  // A link that has come into the path since was not checked. The kernel, too, answers such a race with EAGAIN.
  const auto open_there = [&](view::Location& at) -> view::Result {
    if (at.has_followed_link()) return -EAGAIN;
    const OpenHow plainly{how.flags, how.mode, kNoLinks};
    return at.managed
               ? open_managed(at, flags, mode)
               : sys::call(syscalls::kOpenat2, at.for_kernel().dir, at.for_kernel().path, &plainly, sizeof plainly);
  };
  return announced({SYS_openat, walk.path(), flags}, [&]() -> Handled {
    return view::with_location(*run, walk.path(), view::follow_for_open(flags), open_there);
  });
}

}  // namespace sea::preload
