// The mkstemp family, mkdtemp, mktemp and tempnam.
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

#include "intercept/common/symbols.h"
#include "support/sys.h"

namespace sea::preload::composite {
namespace {

constexpr size_t kPlaceholderSize = 6;  // "XXXXXX"

// Keeps no state, so a forked child never repeats its parent's names.
uint64_t random_bits(int attempt) {
  uint64_t bits = 0;
  // libc's getrandom is a cancellation point, which mkdtemp is not.
  if (sys::call(SYS_getrandom, &bits, sizeof bits, GRND_NONBLOCK) == sizeof bits) return bits;

  // A sandbox may refuse getrandom. The stack's address tells threads apart.
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  for (const long part : {now.tv_sec, now.tv_nsec, long{::getpid()}, long{attempt}, reinterpret_cast<long>(&now)}) {
    bits = (bits ^ static_cast<uint64_t>(part)) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 32;
  }
  return bits;
}

// Fills the placeholder that ends before the suffix, until `claim` succeeds or fails with other than EEXIST.
template <class Claim>
int claim_unique_name(char* pattern, int suffix_length, Claim claim) {
  constexpr std::string_view alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const size_t length = std::strlen(pattern);
  const size_t tail = kPlaceholderSize + static_cast<size_t>(suffix_length);
  if (suffix_length < 0 || length < tail || std::strspn(pattern + length - tail, "X") < kPlaceholderSize) {
    return answer(-EINVAL);
  }

  const int errno_before = errno;
  for (int attempt = 0; attempt < TMP_MAX; ++attempt) {
    uint64_t bits = random_bits(attempt);
    std::generate_n(pattern + length - tail, kPlaceholderSize, [&] {
      const char letter = alphabet[bits % alphabet.size()];
      bits /= alphabet.size();
      return letter;
    });
    if (const int result = claim(pattern); result >= 0) {
      errno = errno_before;
      return result;
    }
    if (errno != EEXIST) break;
  }
  return -1;
}

int create_file(char* pattern, int suffix_length, int flags) {
  return claim_unique_name(pattern, suffix_length, [flags](const char* path) {
    return ::open(path, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
  });
}

bool choose_unused_name(char* pattern) {
  const auto is_unused = [](const char* path) {
    struct stat status {};
    if (::lstat(path, &status) == 0) return answer(-EEXIST);
    return errno == ENOENT ? 0 : -1;
  };
  return claim_unique_name(pattern, 0, is_unused) == 0;
}

// Empty if there is none.
std::string_view directory_for_temporaries(const char* suggested) {
  for (const char* path : std::initializer_list<const char*>{::secure_getenv("TMPDIR"), suggested, P_tmpdir}) {
    struct stat status {};
    if (path == nullptr || ::stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) continue;
    std::string_view directory{path};
    while (directory.size() > 1 && directory.ends_with('/')) directory.remove_suffix(1);
    return directory;
  }
  return {};
}

}  // namespace

SEA_EXPORT int mkstemp(char* pattern) {
  return in_run() ? create_file(pattern, 0, 0) : next<"mkstemp", int(char*)>()(pattern);
}
SEA_ALIAS(mkstemp64, mkstemp);

SEA_EXPORT int mkostemp(char* pattern, int flags) {
  return in_run() ? create_file(pattern, 0, flags) : next<"mkostemp", int(char*, int)>()(pattern, flags);
}
SEA_ALIAS(mkostemp64, mkostemp);

SEA_EXPORT int mkstemps(char* pattern, int suffix_length) {
  if (!in_run()) return next<"mkstemps", int(char*, int)>()(pattern, suffix_length);
  return create_file(pattern, suffix_length, 0);
}
SEA_ALIAS(mkstemps64, mkstemps);

SEA_EXPORT int mkostemps(char* pattern, int suffix_length, int flags) {
  if (!in_run()) return next<"mkostemps", int(char*, int, int)>()(pattern, suffix_length, flags);
  return create_file(pattern, suffix_length, flags);
}
SEA_ALIAS(mkostemps64, mkostemps);

SEA_EXPORT char* mkdtemp(char* pattern) noexcept {
  if (!in_run()) return next<"mkdtemp", char*(char*)>()(pattern);
  return claim_unique_name(pattern, 0, [](const char* path) { return ::mkdir(path, 0700); }) == 0 ? pattern : nullptr;
}

SEA_EXPORT char* mktemp(char* pattern) noexcept {
  if (!in_run()) return next<"mktemp", char*(char*)>()(pattern);
  if (!choose_unused_name(pattern)) pattern[0] = '\0';
  return pattern;
}

SEA_EXPORT char* tempnam(const char* suggested_directory, const char* prefix) noexcept {
  if (!in_run()) return next<"tempnam", char*(const char*, const char*)>()(suggested_directory, prefix);
  const std::string_view directory = directory_for_temporaries(suggested_directory);
  if (directory.empty()) {
    errno = ENOENT;
    return nullptr;
  }
  char pattern[FILENAME_MAX];
  const int length = std::snprintf(pattern, sizeof pattern, "%.*s/%.5sXXXXXX", static_cast<int>(directory.size()),
                                   directory.data(), prefix == nullptr || prefix[0] == '\0' ? "file" : prefix);
  if (length >= FILENAME_MAX) {
    errno = EINVAL;  // glibc's answer, where ENAMETOOLONG might be expected
    return nullptr;
  }
  return choose_unused_name(pattern) ? ::strdup(pattern) : nullptr;
}

}  // namespace sea::preload::composite
