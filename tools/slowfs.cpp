// sea-slowfs: a FUSE view of a directory that behaves like a shared network file system.
//
//   sea-slowfs BACKING MOUNT CONTROL LATENCY_US MB_PER_S [--allow-other] [--whole-seconds] [--close-to-open] &
//   fusermount3 -u MOUNT    # ends it
//
// Each request waits LATENCY_US; requests overlap, but all data shares one link of MB_PER_S.
// The client keeps a real client's advantages: page cache, write-back, and names and
// attributes cached for a second. As on NFS, close() waits for the file's dirty pages, and
// O_TMPFILE, rename flags, extended attributes and fallocate are refused.
//
// CONTROL is a file of native 64-bit integers (struct Control), shared while mounted:
// read it for the counts, write it to change the speed or to inject a fault. Mounts with the same one share a link.
//
// --allow-other lets root serve other users: the kernel checks permissions, and callers own what they create.
// --whole-seconds sets Control::whole_seconds from the start. Only then does it reach the times that the kernel
// itself keeps for cached regular files, since the kernel asks for their precision once, when it mounts.
// --close-to-open is for several clients of one directory: each open drops the file's pages, and writes are not held
// back. Without it a client never learns that another has changed a file which it has seen.
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <fcntl.h>
#include <fuse.h>
#include <fuse_lowlevel.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

// Scripts address the fields by position: only append.
struct Control {
  std::atomic<int64_t> latency_us, mb_per_s;
  std::atomic<int64_t> write_errno;  // non-zero: every data write fails with it
  std::atomic<int64_t> requests, creates, bytes_read, bytes_written;
  std::atomic<int64_t> whole_seconds;  // non-zero: times are set and reported in whole seconds, as on Lustre
  std::atomic<int64_t> hang;           // while non-zero, every request blocks
  std::atomic<int64_t> link_free;      // when the link will have carried all that it has been given
};

Control* control;
std::string backing;
bool serves_others = false;
bool is_close_to_open = false;

std::string real(const char* path) { return backing + path; }
int status(long rc) { return rc < 0 ? -errno : static_cast<int>(rc); }
int fd_of(const fuse_file_info* fi) { return static_cast<int>(fi->fh); }

// Gives way when the server is told to stop, which waits for its threads.
void wait_while_hung() {
  while (control->hang != 0 && fuse_session_exited(fuse_get_session(fuse_get_context()->fuse)) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void round_trip(size_t bytes = 0) {
  ++control->requests;
  wait_while_hung();
  auto done = Clock::now();
  if (const int64_t rate = control->mb_per_s; bytes > 0 && rate > 0) {
    int64_t before = control->link_free;
    const auto after = [&] {
      return std::max(before, done.time_since_epoch().count()) + static_cast<int64_t>(bytes) * 1000 / rate;
    };
    while (!control->link_free.compare_exchange_weak(before, after())) continue;
    done = Clock::time_point{Clock::duration{after()}};
  }
  std::this_thread::sleep_until(done + std::chrono::microseconds(control->latency_us));
}

timespec at_base_precision(timespec time) {
  const bool is_time = time.tv_nsec != UTIME_NOW && time.tv_nsec != UTIME_OMIT;
  if (control->whole_seconds != 0 && is_time) time.tv_nsec = 0;
  return time;
}

int give_to_caller(const std::string& path) {
  if (!serves_others) return 0;
  struct stat parent {};
  struct stat made {};
  if (stat(path.substr(0, path.rfind('/') + 1).c_str(), &parent) != 0 || lstat(path.c_str(), &made) != 0) return -errno;
  const fuse_context* caller = fuse_get_context();
  const gid_t group = (parent.st_mode & S_ISGID) != 0 ? parent.st_gid : caller->gid;
  if (lchown(path.c_str(), caller->uid, group) != 0) return -errno;
  const bool lost_set_id = S_ISREG(made.st_mode) && (made.st_mode & (S_ISUID | S_ISGID)) != 0;
  return lost_set_id ? status(chmod(path.c_str(), made.st_mode)) : 0;
}

// `make` takes the backing path and answers as a system call does.
template <class Make>
int create_with(const char* path, Make make) {
  ++control->creates;
  round_trip();
  const std::string target = real(path);
  return make(target.c_str()) < 0 ? -errno : give_to_caller(target);
}

// With write-back caching the kernel reads through write-only handles and places appends itself.
int open_backing(const char* path, mode_t mode, fuse_file_info* fi) {
  int flags = fi->flags & ~(is_close_to_open ? O_DIRECT : O_APPEND | O_DIRECT);
  if ((flags & O_ACCMODE) == O_WRONLY) flags = (flags & ~O_ACCMODE) | O_RDWR;
  const int fd = open(real(path).c_str(), flags, mode);
  fi->fh = fd;
  return fd < 0 ? -errno : 0;
}

int create_file(const char* path, mode_t mode, fuse_file_info* fi) {
  ++control->creates;
  round_trip();
  // Another node may have made the file since the kernel found it missing.
  const bool needs_owner = serves_others && access(real(path).c_str(), F_OK) != 0;
  if (const int error = open_backing(path, mode, fi)) return error;
  const int error = needs_owner ? give_to_caller(real(path)) : 0;
  if (error != 0) close(fd_of(fi));
  return error;
}

void* negotiate(fuse_conn_info* conn, fuse_config* cfg) {
  if (!is_close_to_open) conn->want |= conn->capable & FUSE_CAP_WRITEBACK_CACHE;
  conn->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_AUTO_INVAL_DATA);
  if (serves_others) conn->want &= ~FUSE_CAP_HANDLE_KILLPRIV;  // root's own writes would keep set-id bits
  if (control->whole_seconds != 0) conn->time_gran = 1'000'000'000;
  conn->max_background = 64;
  cfg->use_ino = 1;
  cfg->kernel_cache = is_close_to_open ? 0 : 1;
  cfg->entry_timeout = cfg->attr_timeout = cfg->negative_timeout = 1;
  return nullptr;
}

void add_name_operations(fuse_operations& op) {
  op.readlink = [](const char* p, char* out, size_t size) {
    round_trip();
    const ssize_t n = readlink(real(p).c_str(), out, size - 1);
    if (n < 0) return -errno;
    out[n] = '\0';
    return 0;
  };
  op.readdir = [](const char* p, void* out, fuse_fill_dir_t fill, off_t, fuse_file_info*, fuse_readdir_flags) {
    wait_while_hung();
    DIR* dir = opendir(real(p).c_str());
    if (dir == nullptr) return -errno;
    for (int n = 0; const dirent* entry = readdir(dir); ++n) {
      if (n % 1000 == 0) round_trip();
      struct stat st {};
      st.st_ino = entry->d_ino;
      st.st_mode = DTTOIF(entry->d_type);
      fill(out, entry->d_name, &st, 0, fuse_fill_dir_flags{});
    }
    return status(closedir(dir));
  };
  op.mknod = [](const char* p, mode_t mode, dev_t dev) {
    return create_with(p, [&](const char* path) { return mknod(path, mode, dev); });
  };
  op.mkdir = [](const char* p, mode_t mode) {
    return create_with(p, [&](const char* path) { return mkdir(path, mode); });
  };
  op.symlink = [](const char* target, const char* p) {
    return create_with(p, [&](const char* path) { return symlink(target, path); });
  };
  op.unlink = [](const char* p) { return round_trip(), status(unlink(real(p).c_str())); };
  op.rmdir = [](const char* p) { return round_trip(), status(rmdir(real(p).c_str())); };
  op.link = [](const char* a, const char* b) { return round_trip(), status(link(real(a).c_str(), real(b).c_str())); };
  op.rename = [](const char* a, const char* b, unsigned flags) {
    round_trip();
    return flags != 0 ? -EINVAL : status(rename(real(a).c_str(), real(b).c_str()));
  };
}

void add_attribute_operations(fuse_operations& op) {
  op.getattr = [](const char* p, struct stat* st, fuse_file_info* fi) {
    round_trip();
    const int result = status(fi ? fstat(fd_of(fi), st) : lstat(real(p).c_str(), st));
    for (timespec* time : {&st->st_atim, &st->st_mtim, &st->st_ctim}) *time = at_base_precision(*time);
    return result;
  };
  op.chmod = [](const char* p, mode_t mode, fuse_file_info*) {
    return round_trip(), status(chmod(real(p).c_str(), mode));
  };
  op.chown = [](const char* p, uid_t uid, gid_t gid, fuse_file_info*) {
    return round_trip(), status(lchown(real(p).c_str(), uid, gid));
  };
  op.truncate = [](const char* p, off_t size, fuse_file_info* fi) {
    return round_trip(), status(fi ? ftruncate(fd_of(fi), size) : truncate(real(p).c_str(), size));
  };
  op.utimens = [](const char* p, const timespec times[2], fuse_file_info*) {
    round_trip();
    const std::array stored{at_base_precision(times[0]), at_base_precision(times[1])};
    return status(utimensat(AT_FDCWD, real(p).c_str(), stored.data(), AT_SYMLINK_NOFOLLOW));
  };
  op.statfs = [](const char* p, struct statvfs* st) { return round_trip(), status(statvfs(real(p).c_str(), st)); };
}

void add_data_operations(fuse_operations& op) {
  op.create = create_file;
  op.open = [](const char* p, fuse_file_info* fi) { return round_trip(), open_backing(p, 0, fi); };
  op.release = [](const char*, fuse_file_info* fi) { return wait_while_hung(), status(close(fd_of(fi))); };
  op.read = [](const char*, char* out, size_t size, off_t at, fuse_file_info* fi) {
    const int n = status(pread(fd_of(fi), out, size, at));
    round_trip(std::max(n, 0));
    control->bytes_read += std::max(n, 0);
    return n;
  };
  op.write = [](const char*, const char* in, size_t size, off_t at, fuse_file_info* fi) {
    round_trip(size);
    if (const int64_t fault = control->write_errno) return -static_cast<int>(fault);
    control->bytes_written += static_cast<int64_t>(size);
    return status(pwrite(fd_of(fi), in, size, at));
  };
  op.fsync = [](const char*, int, fuse_file_info*) { return round_trip(), 0; };
}

bool parse_number(std::string_view text, int64_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() && number >= 0;
}

Control* map_control(const char* path) {
  const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (fd < 0 || ftruncate(fd, sizeof(Control)) != 0) return nullptr;
  void* memory = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Control*>(memory);
}

int serve(char* program, char* mount) {
  std::string options = "-omax_idle_threads=128";
  if (fuse_version() >= 312) options += ",max_threads=128";  // earlier versions have no limit, nor this option
  if (serves_others) options += ",allow_other,default_permissions";
  std::string foreground = "-f";
  std::array arguments{program, foreground.data(), options.data(), mount};
  fuse_operations op{};
  op.init = negotiate;
  add_name_operations(op);
  add_attribute_operations(op);
  add_data_operations(op);
  return fuse_main(static_cast<int>(arguments.size()), arguments.data(), &op, nullptr);
}

int usage() {
  std::fputs("usage: sea-slowfs BACKING MOUNT CONTROL LATENCY_US MB_PER_S [--allow-other] [--whole-seconds]\n", stderr);
  return 2;
}

int fail_on(const char* path) {
  std::fprintf(stderr, "sea-slowfs: %s: %s\n", path, std::strerror(errno));
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  int64_t latency_us = 0;
  int64_t mb_per_s = 0;
  if (argc < 6 || !parse_number(argv[4], latency_us) || !parse_number(argv[5], mb_per_s)) return usage();
  bool whole_seconds = false;
  for (int i = 6; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "--allow-other") {
      serves_others = true;
    } else if (option == "--whole-seconds") {
      whole_seconds = true;
    } else if (option == "--close-to-open") {
      is_close_to_open = true;
    } else {
      return usage();
    }
  }
  std::array<char, PATH_MAX> resolved{};
  if (realpath(argv[1], resolved.data()) == nullptr) return fail_on(argv[1]);
  backing = resolved.data();
  control = map_control(argv[3]);
  if (control == nullptr) return fail_on(argv[3]);
  control->latency_us = latency_us;
  control->mb_per_s = mb_per_s;
  control->whole_seconds = whole_seconds ? 1 : 0;
  umask(0);
  prctl(PR_SET_TIMERSLACK, 1000);  // the default of 50 us would add to every round trip
  return serve(argv[0], argv[2]);
}
