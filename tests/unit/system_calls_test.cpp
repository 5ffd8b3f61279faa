#include "bpf/system_calls.h"

#include <sys/file.h>
#include <sys/inotify.h>

#include "catch.h"
#include "intercept/common/words.h"
#include "intercept/programs/machine_code.h"
#include "support/fd.h"

namespace sea::syscalls {
namespace {

constexpr long kClosed = 1 << 24;  // above any limit on descriptors
constexpr const char* kMissing = "no-such-directory/name";

// Arguments that pass the kernel's first checks, placed as the table says. Those past the sixth are never passed.
struct Attempt {
  long number;
  SystemCall call = describe(number);
  std::array<long, 12> words{};
  std::array<uint64_t, 64> room{};

  Attempt(long which, long descriptor) : number{which} {
    const auto follow_with = [&](std::initializer_list<long> rest) {
      std::ranges::copy(rest, &words[(call.takes_path() ? call.subject.detail : call.subject.descriptor) + 1]);
    };
    if (call.kind == Kind::open_how || call.kind == Kind::read_link) follow_with({sys::word(room.data()), 24});
    if (call.kind == Kind::watch) follow_with({IN_OPEN});
    if (call.kind == Kind::flock) follow_with({LOCK_UN});
    if (call.kind == Kind::get_attribute || call.kind == Kind::set_attribute || call.kind == Kind::remove_attribute)
      follow_with({sys::word("user.name")});
    if (number == SYS_splice) words[4] = 1;  // a length
    for (const Operand operand : {call.subject, call.target}) {
      words[operand.descriptor] = descriptor;
      if (call.takes_path()) words[operand.detail] = sys::word(kMissing);
    }
  }
  [[nodiscard]] long make() const {
    return sys::raw(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  }
};

std::vector<long> numbers_where(bool (*wanted)(const SystemCall&)) {
  std::vector<long> numbers;
  for (long number = 0; number < std::ssize(kTable); ++number) {
    // The `other` calls take structures of their own.
    const SystemCall call = describe(number);
    if (call.kind != Kind::none && call.kind != Kind::other_look_up && call.kind != Kind::other_change && wanted(call))
      numbers.push_back(number);
  }
  return numbers;
}

TEST_CASE("the kernel finds each call's path where the table says") {
  const Fd watcher{inotify_init()};
  for (const long number : numbers_where([](const SystemCall& call) { return call.takes_path(); })) {
    Attempt attempt{number, AT_FDCWD};
    if (attempt.call.kind == Kind::watch) attempt.words[0] = watcher.get();
    const long result = attempt.make();
    CAPTURE(number, result);
    CHECK((result == -ENOENT || result == -ENOSYS));
  }
}

TEST_CASE("the kernel finds each call's descriptor where the table says") {
  for (const long number :
       numbers_where([](const SystemCall& call) { return call.subject.descriptor < kWorkingDirectory; })) {
    const long result = Attempt{number, kClosed}.make();
    CAPTURE(number, result);
    CHECK((result == -EBADF || result == -ENOSYS));
  }
}

TEST_CASE("the kernel finds each call's flags where the table says") {
  // Opening ignores flags that it does not know.
  const auto checks_flags = [](const SystemCall& call) {
    return call.takes_path() && call.flags != kAbsent && call.kind > Kind::create;
  };
  for (const long number : numbers_where(checks_flags)) {
    Attempt attempt{number, AT_FDCWD};
    attempt.words[attempt.call.flags] = 1 << 30;
    const long result = attempt.make();
    CAPTURE(number, result);
    CHECK((result == -EINVAL || result == -ENOSYS));
  }
}

TEST_CASE("a number that the table does not list is of no kind") {
  for (const long number : {-1L, long{SYS_getpid}, std::ssize(kTable), 1L << 32 | SYS_openat})
    CHECK(describe(number).kind == Kind::none);
}

TEST_CASE("an operand without a directory starts at the working directory") {
  const preload::Words words{{{7}, {sys::word(kMissing)}}};
  CHECK(preload::at(words, describe(SYS_openat).subject).dir == 7);
  CHECK(preload::at(words, describe(SYS_inotify_add_watch).subject).dir == AT_FDCWD);
  CHECK(preload::at(words, describe(SYS_inotify_add_watch).subject).path == kMissing);
  CHECK(preload::at(words, describe(SYS_fchmod).subject).path == nullptr);
}

TEST_CASE("machine code goes around the view if its own system calls take or give names") {
  const auto goes_around = [](uint32_t number) {
#ifdef __x86_64__
    const std::array<uint32_t, 3> code{0xb8909090, number, 0x9090050f};  // mov to eax, and syscall
#else
    const std::array<uint32_t, 2> code{0x52800008 | number << 5, 0xd4000001};  // movz to w8, and svc
#endif
    return view::has_inline_path_call({reinterpret_cast<const char*>(code.data()), sizeof code});
  };
  for (const uint32_t number : {SYS_openat, SYS_getdents64, SYS_getcwd, SYS_inotify_add_watch, int{kIoUringSetup}})
    CHECK(goes_around(number));
  for (const uint32_t number : {SYS_read, SYS_pread64, SYS_fstat, SYS_fchmod, SYS_futex, 60000})
    CHECK_FALSE(goes_around(number));
  // The scan is always optimised, so it has the table as the libraries do.
  for (uint32_t number = 0; number < kTable.size(); ++number) {
    if (describe(number).kind == Kind::none && goes_around(number)) FAIL_CHECK(number);
  }
}

}  // namespace
}  // namespace sea::syscalls
