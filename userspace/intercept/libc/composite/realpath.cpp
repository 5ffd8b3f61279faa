// realpath and canonicalize_file_name.
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "intercept/common/symbols.h"
#include "intercept/libc/composite/growing_text.h"

namespace sea::preload::composite {
namespace {

using Realpath = char*(const char*, char*);

// Moves a path, a component at a time, from `pending_` to `resolved_`, which is absolute and holds no link.
class Resolver {
 public:
  // After a failure, resolved() ends at the component to blame.
  bool resolve(const char* path) {
    if (!pending_.append(path) || !(path[0] == '/' ? resolved_.append("/") : start_at_working_directory()))
      return false;
    for (auto name = take_component(position_); !name.empty(); name = take_component(position_)) {
      if (name == "..") {
        drop_component();
      } else if (name != "." && !descend(name)) {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] std::string_view resolved() const { return resolved_.view(); }

 private:
  static constexpr int kMostLinks = 40;

  bool start_at_working_directory() {
    if (::getcwd(scratch_, sizeof scratch_) != nullptr) return resolved_.append(scratch_);
    if (errno != ERANGE) return false;
    const Allocated<char> long_name{::getcwd(nullptr, 0)};
    return long_name && resolved_.append(long_name.get());
  }

  // Empty at the end of the path.
  std::string_view take_component(size_t& position) const {
    position += std::strspn(pending_.c_str() + position, "/");
    const char* const start = pending_.c_str() + position;
    const size_t length = std::strcspn(start, "/");
    position += length;
    return {start, length};
  }

  void drop_component() { resolved_.truncate(std::max<size_t>(resolved().rfind('/'), 1)); }

  bool descend(std::string_view name) {
    if ((resolved_.size() > 1 && !resolved_.append("/")) || !resolved_.append(name)) return false;
    const ssize_t length = ::readlink(resolved_.c_str(), scratch_, sizeof scratch_);
    if (length >= 0) return follow({scratch_, static_cast<size_t>(length)});
    if (!rest_only_implies_directory()) return errno == EINVAL;  // it exists and is no link
    return resolved_.append("/") && check_directory();
  }

  bool follow(std::string_view target) {
    if (++links_ > kMostLinks || target.size() == sizeof scratch_) {
      errno = links_ > kMostLinks ? ELOOP : ENAMETOOLONG;
      return false;
    }
    if (target.starts_with('/')) {
      resolved_.truncate(1);
    } else {
      drop_component();
    }
    return pending_.replace(0, std::exchange(position_, 0), target);
  }

  // "file/name" fails when the name is looked up. Nothing is looked up in "file/", "file/." or "file/..".
  [[nodiscard]] bool rest_only_implies_directory() const {
    if (position_ == pending_.size()) return false;
    size_t position = position_;
    std::string_view name = take_component(position);
    while (name == ".") name = take_component(position);
    return name.empty() || name == "..";
  }

  // Takes the trailing slash off again, unless the check fails.
  bool check_directory() {
    if (::faccessat(AT_FDCWD, resolved_.c_str(), F_OK, AT_EACCESS) != 0) return false;
    resolved_.truncate(resolved_.size() - 1);
    return true;
  }

  GrowingText<1024> resolved_;
  GrowingText<1024> pending_;
  size_t position_ = 0;  // in pending_
  int links_ = 0;
  char scratch_[PATH_MAX];
};

char* canonical_name(const char* path, char* buffer) {
  if (path == nullptr || path[0] == '\0') {
    errno = path == nullptr ? EINVAL : ENOENT;
    return nullptr;
  }
  const int errno_before = errno;
  Resolver resolver;
  const bool found = resolver.resolve(path);
  const std::string_view name = resolver.resolved();
  // From 2.33 on, glibc leaves readlink's EINVAL behind.
  if (found && ::strverscmp(::gnu_get_libc_version(), "2.33") < 0) errno = errno_before;
  if (buffer == nullptr) return found ? ::strndup(name.data(), name.size()) : nullptr;

  if (name.size() >= PATH_MAX) {
    if (found) errno = ENAMETOOLONG;
    return nullptr;
  }
  // A GNU extension: on these two errors the caller learns how far the path led.
  if (found || errno == ENOENT || errno == EACCES) *std::copy(name.begin(), name.end(), buffer) = '\0';
  return found ? buffer : nullptr;
}

}  // namespace

#if defined(__x86_64__)
SEA_EXPORT char* sea_versioned_realpath(const char* path, char* buffer) {
  return in_run() ? canonical_name(path, buffer) : next<"realpath", Realpath, "GLIBC_2.3">()(path, buffer);
}
SEA_VERSION(realpath, "realpath@@GLIBC_2.3");

// The first version refuses to allocate the result.
SEA_EXPORT char* sea_versioned_first_realpath(const char* path, char* buffer) {
  if (!in_run() || buffer == nullptr) return next<"realpath", Realpath, SEA_FIRST_GLIBC>()(path, buffer);
  return canonical_name(path, buffer);
}
SEA_VERSION(first_realpath, "realpath@" SEA_FIRST_GLIBC);
#else
SEA_EXPORT char* realpath(const char* path, char* buffer) noexcept {
  return in_run() ? canonical_name(path, buffer) : next<"realpath", Realpath>()(path, buffer);
}
#endif

SEA_EXPORT char* canonicalize_file_name(const char* path) noexcept {
  return in_run() ? canonical_name(path, nullptr) : next<"canonicalize_file_name", char*(const char*)>()(path);
}

SEA_EXPORT char* __realpath_chk(const char* path, char* buffer, size_t size) noexcept {
  if (in_run() && size >= PATH_MAX) return canonical_name(path, buffer);
  return next<"__realpath_chk", char*(const char*, char*, size_t)>()(path, buffer, size);  // reports a short buffer
}

}  // namespace sea::preload::composite
