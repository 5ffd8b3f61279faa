// Reaches files by one family of libc's less common entry points, named by the argument, and prints what it finds.
// It expects the tree of tests/e2e/jobs/seed.sh. Two transcripts from the same directory can be compared.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <string>

// What programs call when they were built against an earlier glibc, or fortified.
extern "C" {
int old_xstat(int, const char*, struct stat*);
int old_lxstat(int, const char*, struct stat*);
int old_fxstat(int, int, struct stat*);
int old_fxstatat(int, int, const char*, struct stat*, int);
decltype(posix_spawn) first_posix_spawn, first_posix_spawnp;
int __open_2(const char*, int);
int __openat_2(int, const char*, int);
ssize_t __readlink_chk(const char*, char*, size_t, size_t);
char* __realpath_chk(const char*, char*, size_t);
char* __getcwd_chk(char*, size_t, size_t);
}
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define FIRST_WITH_AT "GLIBC_2.4"
constexpr int kStatVersion = 1;
#else
#define FIRST_GLIBC "GLIBC_2.17"
#define FIRST_WITH_AT "GLIBC_2.17"
constexpr int kStatVersion = 0;
#endif
__asm__(".symver old_xstat, __xstat@" FIRST_GLIBC);
__asm__(".symver old_lxstat, __lxstat@" FIRST_GLIBC);
__asm__(".symver old_fxstat, __fxstat@" FIRST_GLIBC);
__asm__(".symver old_fxstatat, __fxstatat@" FIRST_WITH_AT);
__asm__(".symver first_posix_spawn, posix_spawn@" FIRST_GLIBC);
__asm__(".symver first_posix_spawnp, posix_spawnp@" FIRST_GLIBC);

#define SHOW(expression) (std::cout << #expression ": " << (expression) << std::endl)
#define TRY(call) (std::cout << #call ": " << outcome(call) << std::endl)

namespace {

namespace fs = std::filesystem;
using std::string;

// The job's own file, one that was there before, one that the job removed, and one that never was.
constexpr std::array kKinds{"new/f", "old/a.txt", "old/b.txt", "new/none"};

string outcome(long result) { return result >= 0 ? "ok" : std::strerror(errno); }
string text_or_error(const char* text) { return text != nullptr ? text : std::strerror(errno); }
void put(const string& path, const string& text) { std::ofstream{path} << text; }

string drain(long fd) {
  if (fd < 0) return outcome(fd);
  std::array<char, 256> text{};
  const ssize_t size = read(static_cast<int>(fd), text.data(), text.size() - 1);
  close(static_cast<int>(fd));
  return size < 0 ? "unreadable" : text.data();
}
string get(const string& path) { return drain(open(path.c_str(), O_RDONLY)); }

string link_at(const string& path) {
  std::array<char, PATH_MAX> text{};
  return readlink(path.c_str(), text.data(), text.size() - 1) < 0 ? outcome(-1) : text.data();
}
string path_of(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

template <class Call>
string agrees_with_stat(const char* path, Call call) {
  struct stat found {};
  struct stat expected {};
  if (call(&found) != 0) return outcome(-1);
  const bool same = stat(path, &expected) == 0 && found.st_dev == expected.st_dev && found.st_ino == expected.st_ino &&
                    found.st_mtim.tv_nsec == expected.st_mtim.tv_nsec && found.st_mode == expected.st_mode;
  return std::to_string(found.st_size) + (same ? " agrees" : " differs");
}
#define AGREES(call) (std::cout << #call ": " << agrees_with_stat(path, [&](struct stat* out) { return call; }) << '\n')

int statx_into(int dir, const char* path, int flags, struct stat* out, bool raw) {
  struct statx found {};
  const long result = raw ? syscall(SYS_statx, dir, path, flags, STATX_BASIC_STATS, &found)
                          : statx(dir, path, flags, STATX_BASIC_STATS, &found);
  out->st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  out->st_ino = found.stx_ino;
  out->st_mode = found.stx_mode;
  out->st_size = static_cast<off_t>(found.stx_size);
  out->st_mtim.tv_nsec = found.stx_mtime.tv_nsec;
  return static_cast<int>(result);
}

void try_stat() {
  for (const char* path : kKinds) {
    const int fd = open(path, O_RDONLY);
    AGREES(statx_into(AT_FDCWD, path, 0, out, false));
    AGREES(statx_into(AT_FDCWD, path, 0, out, true));
    AGREES(statx_into(fd, "", AT_EMPTY_PATH, out, false));
    AGREES(old_xstat(kStatVersion, path, out));
    AGREES(old_lxstat(kStatVersion, path, out));
    AGREES(old_fxstat(kStatVersion, fd, out));
    AGREES(old_fxstatat(kStatVersion, AT_FDCWD, path, out, 0));
    AGREES(syscall(SYS_newfstatat, AT_FDCWD, path, out, 0));
    AGREES(syscall(SYS_fstat, fd, out));
    close(fd);
  }
}

void try_fortified() {
  std::array<char, PATH_MAX> text{};
  const int top = open(".", O_PATH);
  for (const char* path : kKinds) {
    SHOW(drain(__open_2(path, O_RDONLY)));
    SHOW(drain(__openat_2(top, path, O_RDONLY)));
    SHOW(text_or_error(__realpath_chk(path, text.data(), text.size())));
  }
  TRY(symlink("f", "new/link"));
  SHOW(__readlink_chk("new/link", text.data(), 10, text.size()));
  TRY(chdir("new"));
  SHOW(text_or_error(__getcwd_chk(text.data(), text.size(), text.size())));
}

string raw_listing(const char* path) {
  const int fd = open(path, O_RDONLY | O_DIRECTORY);
  std::multiset<string> names;
  alignas(dirent64) std::array<char, 80> records{};  // small, so that the listing takes several calls
  for (long size = 0; (size = syscall(SYS_getdents64, fd, records.data(), records.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* record = reinterpret_cast<const dirent64*>(&records[at]);
      names.insert(string{record->d_name} + ':' + std::to_string(record->d_type));
      at += record->d_reclen;
    }
  }
  close(fd);
  string text;
  for (const string& name : names) text += name + ' ';
  return text;
}

void try_syscall() {
  for (const char* path : kKinds) {
    SHOW(drain(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY)));
    TRY(syscall(SYS_faccessat, AT_FDCWD, path, R_OK));
  }
  TRY(syscall(SYS_mkdirat, AT_FDCWD, "new/raw", 0750));
  TRY(syscall(SYS_linkat, AT_FDCWD, "new/f", AT_FDCWD, "new/raw/twin", 0));
  TRY(syscall(SYS_symlinkat, "twin", AT_FDCWD, "new/raw/link"));
  TRY(syscall(SYS_fchmodat, AT_FDCWD, "new/raw/link", 0600));
  TRY(syscall(SYS_truncate, "new/raw/twin", 3));
  TRY(syscall(SYS_renameat2, AT_FDCWD, "new/f", AT_FDCWD, "old/a.txt", RENAME_NOREPLACE));
  TRY(syscall(SYS_renameat2, AT_FDCWD, "new/f", AT_FDCWD, "old/b.txt", RENAME_NOREPLACE));
  TRY(syscall(SYS_renameat2, AT_FDCWD, "old/b.txt", AT_FDCWD, "old/a.txt", RENAME_EXCHANGE));
  TRY(syscall(SYS_unlinkat, AT_FDCWD, "old/twin1", 0));
  for (const char* path : {"old", "new", "new/raw"}) SHOW(raw_listing(path));
  TRY(syscall(SYS_chdir, "new/raw"));
  std::array<char, PATH_MAX> text{};
  TRY(syscall(SYS_getcwd, text.data(), text.size()));
  SHOW(text.data());
  SHOW(get("link"));
}

void try_empty_path() {
  TRY(symlink("f", "new/link"));
  for (const char* path : {"new/f", "old/a.txt", "new", "old"}) {
    const int fd = open(path, O_PATH);
    struct stat status {};
    TRY(fstatat(fd, "", &status, 0));
    TRY(fchownat(fd, "", -1, std::atoi(std::getenv("SECOND_GROUP")), AT_EMPTY_PATH));
    TRY(chmod(path_of(fd).c_str(), 0750));
    TRY(fstatat(fd, "", &status, AT_EMPTY_PATH));
    SHOW(status.st_mode);
    SHOW(status.st_gid);
    SHOW(fs::equivalent(path, path_of(fd)));
  }
  std::array<char, 16> target{};
  TRY(readlinkat(open("new/link", O_PATH | O_NOFOLLOW), "", target.data(), target.size() - 1));
  SHOW(target.data());
}

void try_tmpfile() {
  for (const string directory : {"new", "old"}) {
    const int fd = open(directory.c_str(), O_TMPFILE | O_WRONLY, 0640);
    TRY(write(fd, "born ", 5));
    TRY(linkat(AT_FDCWD, path_of(fd).c_str(), AT_FDCWD, (directory + "/named").c_str(), AT_SYMLINK_FOLLOW));
    TRY(linkat(AT_FDCWD, path_of(fd).c_str(), AT_FDCWD, "new/f", AT_SYMLINK_FOLLOW));
    TRY(write(fd, "nameless", 8));
    close(fd);
    SHOW(get(directory + "/named"));
  }
}

void try_statfs() {
  for (const char* path : {".", "new", "new/f", "old/a.txt", "old/b.txt"}) {
    struct statfs by_path {};
    struct statfs by_descriptor {};
    struct statvfs portable {};
    TRY(statfs(path, &by_path));
    TRY(fstatfs(open(path, O_RDONLY), &by_descriptor));
    TRY(statvfs(path, &portable));
    SHOW(by_path.f_type);
    SHOW(by_descriptor.f_type);
    SHOW(portable.f_blocks);
    SHOW(pathconf(path, _PC_LINK_MAX));
  }
}

void try_stdio() {
  FILE* stream = std::fopen("new/first", "wx");
  std::fputs("first", stream);
  stream = std::freopen("old/second", "w", stream);
  std::fputs("second", stream);
  stream = std::freopen(nullptr, "a", stream);
  std::fputs(" and more", stream);
  TRY(std::fclose(stream));
  SHOW(get("new/first") + get("old/second"));
  for (const char* path : kKinds) {
    TRY(std::freopen(path, "r", std::fopen("/dev/null", "r")) != nullptr ? 0 : -1);
    TRY(std::fopen(path, "wx") != nullptr ? 0 : -1);
  }
  fs::copy("old", "new/copy", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  SHOW(fs::remove_all("old/sub"));
}

void try_spawn() {
  std::array<char*, 4> arguments{const_cast<char*>("cat"), const_cast<char*>("-"), const_cast<char*>("f")};
  int serial = 0;
  for (const auto& [spawn, program] : {std::pair{&posix_spawn, "/bin/cat"}, std::pair{&first_posix_spawn, "/bin/cat"},
                                       std::pair{&posix_spawnp, "cat"}, std::pair{&first_posix_spawnp, "cat"}}) {
    for (const char* input : kKinds) {
      const string output = "spawned" + std::to_string(++serial);
      posix_spawn_file_actions_t actions;
      posix_spawn_file_actions_init(&actions);
      posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input, O_RDONLY, 0);
#if __GLIBC_PREREQ(2, 29)
      posix_spawn_file_actions_addchdir_np(&actions, "new");
#endif
      posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0640);
      pid_t child = 0;
      const int error = spawn(&child, program, &actions, nullptr, arguments.data(), environ);
      SHOW(error != 0 ? std::strerror(error) : std::to_string(status_of(child)));
      SHOW(get("new/" + output));
      posix_spawn_file_actions_destroy(&actions);
    }
  }
  // Only the first version hands a file with no "#!" to the shell.
  put("new/script", "cat new/f\n");
  TRY(chmod("new/script", 0755));
  arguments[1] = nullptr;
  for (const auto spawn : {&posix_spawn, &first_posix_spawn}) {
    pid_t child = 0;
    const int error = spawn(&child, "new/script", nullptr, nullptr, arguments.data(), environ);
    const string result = error != 0 ? std::strerror(error) : std::to_string(status_of(child));
    SHOW(result);
  }
}

void try_null_environment() {
  const std::array<char*, 3> arguments{const_cast<char*>("cat"), const_cast<char*>("new/f")};
  char* const* volatile none = nullptr;
  for (int way = 0; way < 4; ++way) {
    pid_t child = 0;
    if (way == 0) {
      posix_spawn(&child, "/bin/cat", nullptr, nullptr, arguments.data(), none);
    } else if ((child = fork()) == 0) {
      if (way == 1) execve("/bin/cat", arguments.data(), none);
      if (way == 2) syscall(SYS_execve, "/bin/cat", arguments.data(), none);
      if (way == 3 && clearenv() == 0) execv("/bin/cat", arguments.data());
      _exit(1);
    }
    const int status = status_of(child);
    SHOW(status);
  }
  clearenv();
  const int status = std::system("/bin/cat new/f");
  SHOW(status);
  SHOW(drain(fileno(popen("/bin/cat new/f", "r"))));
}

string loaded_from(const char* name) {
  void* library = dlopen(name, RTLD_NOW);
  Dl_info found{};
  if (library == nullptr || dladdr(dlsym(library, "fopen"), &found) == 0) return text_or_error(dlerror());
  string path = found.dli_fname;
  dlclose(library);
  return path;
}

// This program's RUNPATH is $ORIGIN/plugins, and the test runs a copy of it that the job has made.
void try_dlopen() {
  const fs::path origin = fs::path{link_at("/proc/self/exe")}.parent_path();
  const fs::path library = fs::path{std::getenv("PROGRAMS")} / "libinterposer.so";
  fs::create_directory(origin / "plugins");
  for (const fs::path& copy : {origin / "plugins/libsearched.so", origin / "libbeside.so", fs::path{"new/named"}})
    fs::copy(library, copy);
  for (const char* name : {"libsearched.so", "$ORIGIN/libbeside.so", "new/named", "new/none"}) SHOW(loaded_from(name));
  fs::remove(origin / "plugins/libsearched.so");
  SHOW(loaded_from("libsearched.so"));
}

void try_proc() {
  const int file = open("new/f", O_RDONLY);
  const int directory = open("new", O_RDONLY);
  TRY(fchdir(directory));
  for (const string& self : {string{"/proc/self"}, string{"/proc/thread-self"}, "/proc/" + std::to_string(getpid())}) {
    SHOW(link_at(self + "/exe"));
    SHOW(link_at(self + "/cwd"));
    SHOW(link_at(self + "/fd/" + std::to_string(file)));
    SHOW(get(self + "/cwd/f"));
    SHOW(get(self + "/fd/" + std::to_string(directory) + "/../old/a.txt"));
  }
  TRY(rename("../new", "../renamed"));
  SHOW(fs::canonical(path_of(file)));
  SHOW(fs::current_path());
  TRY(unlink("f"));
  SHOW(link_at(path_of(file)));
  SHOW(get(path_of(file)));
}

// Async-signal-safe. Returns the number of calls that failed.
int life_of_a_file(const char* name, const char* later_name) {
  struct stat status {};
  const int fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0644);
  int failures = write(fd, "x", 1) != 1;
  failures += close(fd) != 0;
  failures += rename(name, later_name) != 0;
  failures += stat(later_name, &status) != 0 || status.st_size != 1;
  return failures + (unlink(later_name) != 0);
}

std::atomic<int> signals_handled = 0;
std::atomic<int> failures_in_handler = 0;

void try_signal_handler() {
  constexpr int kSignals = 300;
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) {
    const int saved = errno;
    if (signals_handled++ < kSignals) failures_in_handler += life_of_a_file("new/handler", "old/handler");
    errno = saved;
  };
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 700}, {0, 700}};
  setitimer(ITIMER_REAL, &often, nullptr);
  int failures = 0;
  while (signals_handled < kSignals) failures += life_of_a_file("new/main", "old/main");
  std::signal(SIGALRM, SIG_IGN);
  SHOW(failures);
  SHOW(failures_in_handler);
}

void try_small_stack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  TRY(pthread_attr_setstacksize(&attributes, std::max<size_t>(PTHREAD_STACK_MIN, 32 << 10)));
  pthread_t thread{};
  const auto work = [](void*) -> void* {
    SHOW(life_of_a_file("new/thread", "old/to_deep/thread"));
    TRY(rename("old/sub", "new/sub"));
    TRY(link("new/f", "old/twin3"));
    TRY(closedir(opendir("old")));
    SHOW(drain(open("old/to_a", O_RDONLY)));
    return nullptr;
  };
  const int started = pthread_create(&thread, &attributes, work, nullptr);
  pthread_join(thread, nullptr);
  SHOW(started);
}

void try_errno() {
#define KEEPS_ERRNO(call) (errno = EDOM, static_cast<void>((call) == 0), std::printf("%s: %d\n", #call, errno))
  struct stat status {};
  std::array<char, PATH_MAX> text{};
  for (const char* path : kKinds) {
    KEEPS_ERRNO(stat(path, &status));
    KEEPS_ERRNO(access(path, R_OK));
    KEEPS_ERRNO(chmod(path, 0600));
    KEEPS_ERRNO(write(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), "x", 1));
    KEEPS_ERRNO(rename(path, "moved"));
    KEEPS_ERRNO(unlink("moved"));
    KEEPS_ERRNO(mkdir(path, 0755));
    KEEPS_ERRNO(std::strlen(getcwd(text.data(), text.size())));
  }
  DIR* directory = opendir("old");
  errno = EDOM;
  while (readdir(directory) != nullptr) continue;
  std::printf("the end of a listing: %d\n", errno);
}

void try_copy() {
  for (const string from : {"new/f", "old/a.txt"}) {
    for (const string to : {"new/copy", "old/twin1"}) {
      const int target = open(to.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
      SHOW(copy_file_range(open(from.c_str(), O_RDONLY), nullptr, target, nullptr, 1 << 20, 0));
      SHOW(sendfile(target, open(from.c_str(), O_RDONLY), nullptr, 1 << 20));
      close(target);
      SHOW(get(to));
    }
  }
}

void try_sockets() {
  for (const char* path : {"new/socket", "old/b.txt", "new/f"}) {
    sockaddr_un address{AF_UNIX, {}};
    std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int server = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    TRY(bind(server, generic, size));
    TRY(sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "hello", 5, 0, generic, size));
    TRY(connect(socket(AF_UNIX, SOCK_DGRAM, 0), generic, size));
    address = {};
    TRY(getsockname(server, generic, &size));
    SHOW(address.sun_path);
    SHOW(fs::is_socket(path));
    SHOW(drain(server));
  }
}

void try_inotify() {
  for (const char* path : {"new/f", "new"}) {
    const int watcher = inotify_init1(IN_NONBLOCK);
    TRY(inotify_add_watch(watcher, path, IN_CREATE | IN_CLOSE_WRITE | IN_DELETE));
    put("new/f", "changed");
    put("new/brief", "");
    unlink("new/brief");
    alignas(inotify_event) std::array<char, 4096> events{};
    const ssize_t size = read(watcher, events.data(), events.size());
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&events[at]);
      SHOW(std::to_string(event->mask) + ' ' + (event->len > 0 ? event->name : ""));
      at += static_cast<ssize_t>(sizeof *event + event->len);
    }
    close(watcher);
  }
}

void try_wordexp() {
  for (const char* words : {"$(cat new/f)", "new/* old/?.txt"}) {
    wordexp_t found{};
    SHOW(wordexp(words, &found, 0));
    for (size_t index = 0; index < found.we_wordc; ++index) SHOW(found.we_wordv[index]);
    wordfree(&found);
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<string, void (*)()> families{{"copy", try_copy},
                                              {"dlopen", try_dlopen},
                                              {"empty-path", try_empty_path},
                                              {"errno", try_errno},
                                              {"fortified", try_fortified},
                                              {"inotify", try_inotify},
                                              {"null-environment", try_null_environment},
                                              {"proc", try_proc},
                                              {"signal-handler", try_signal_handler},
                                              {"small-stack", try_small_stack},
                                              {"sockets", try_sockets},
                                              {"spawn", try_spawn},
                                              {"stat", try_stat},
                                              {"statfs", try_statfs},
                                              {"stdio", try_stdio},
                                              {"syscall", try_syscall},
                                              {"tmpfile", try_tmpfile},
                                              {"wordexp", try_wordexp}};
  if (count != 2 || !families.contains(arguments[1])) {
    std::cerr << "usage: entry_points FAMILY\n";
    return 2;
  }
  mkdir("new", 0755);
  put("new/f", "fresh\n");
  unlink("old/b.txt");
  families.at(arguments[1])();
}
