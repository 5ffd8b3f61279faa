// Makes calls that no common tool makes, for the tests of the preload collector. Usage: traced_calls SCENE
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

extern "C" int __open_2(const char*, int);

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  std::exit(1);
}

void put(long fd, size_t size) {
  const std::string bytes(size, 'x');
  require(write(static_cast<int>(fd), bytes.data(), size) == static_cast<ssize_t>(size), "write");
}

// Each file gets 100 bytes.
void spellings() {
  put(creat("creat", 0644), 100);
  put(openat(AT_FDCWD, "openat", O_WRONLY | O_CREAT, 0644), 100);
  close(creat("fortified", 0644));
  put(__open_2("fortified", O_WRONLY), 100);
  const long raw = syscall(SYS_openat, AT_FDCWD, "raw.part", O_WRONLY | O_CREAT, 0644);
  syscall(SYS_write, raw, std::string(100, 'x').data(), 100);
  syscall(SYS_close, raw);
  syscall(SYS_renameat2, AT_FDCWD, "raw.part", AT_FDCWD, "raw", 0);
  std::string pattern = "XXXXXX";
  put(mkstemp(pattern.data()), 100);
  std::rename(pattern.c_str(), "mkstemp");
  put(creat("removed", 0644), 100);
  std::remove("removed");
  put(open(".", O_TMPFILE | O_WRONLY, 0644), 100);
  std::ofstream{"ofstream"} << std::string(100, 'x');
  std::string word;
  std::ifstream{"ofstream"} >> word;
  std::fwprintf(std::fopen("wide", "w"), L"%100d", 1);
  std::fprintf(std::fopen("never-closed", "a"), "%100d", 1);
  std::fprintf(std::freopen("freopen", "w", stdout), "%100d", 1);
  nftw(
      ".", [](const char*, const struct stat*, int, FTW*) { return 0; }, 4, 0);
}

// A pipe takes the number of a stream that libc has closed.
void reused_number() {
  FILE* stream = std::fopen("closed", "w");
  std::fputs("four", stream);
  const int number = fileno(stream);
  const int below = dup(number);
  std::fclose(stream);
  int ends[2];
  require(pipe(ends) == 0 && ends[0] == number && below >= 0, "pipe");
  put(ends[1], 10);
  char bytes[10];
  require(read(ends[0], bytes, sizeof bytes) == sizeof bytes, "read");
}

void children() {
  const int fd = creat("parents", 0644);
  put(fd, 10);
  const pid_t borrower = vfork();  // NOLINT(bugprone-*)
  if (borrower == 0) {
    close(fd);
    execl("/bin/true", "true", nullptr);
    _exit(1);
  }
  waitpid(borrower, nullptr, 0);
  put(fd, 10);
  if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) put(fd, 5), _exit(3);
  wait(nullptr);
  clearenv();
  require(std::system("echo a > system") == 0 && pclose(popen("echo a > popen", "r")) == 0, "shell");
  std::string words[] = {"sh", "-c", "echo a > spawn"};
  char* const arguments[] = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  require(posix_spawn(nullptr, "/bin/sh", nullptr, nullptr, arguments, nullptr) == 0 && wait(nullptr) > 0, "spawn");
}

// Three threads wait for a mutex that is held for a fifth of a second after they have all come to it.
void mutex() {
  std::mutex lock;
  std::atomic<int> arrived{0};
  std::vector<std::thread> threads(3);
  lock.lock();
  for (std::thread& thread : threads) thread = std::thread{[&] { ++arrived, lock.lock(), lock.unlock(); }};
  while (arrived < 3) usleep(1000);
  usleep(200'000);
  lock.unlock();
  for (std::thread& thread : threads) thread.join();
}

// Prints how many bytes the handler wrote.
void handlers() {
  static std::atomic<int> written{0};
  std::signal(SIGALRM, [](int) {
    const int fd = open("handler", O_WRONLY | O_CREAT | O_APPEND, 0644);
    written += static_cast<int>(write(fd, "x", 1));
    close(fd);
  });
  const itimerval often{{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (written < 200) close(open("loop", O_RDONLY | O_CREAT, 0644));
  std::signal(SIGALRM, SIG_IGN);
  std::printf("%d\n", written.load());
}

void undisturbed() {
  require(dlopen("no-such-library.so", RTLD_NOW) == nullptr, "dlopen");
  close(creat("there", 0644));
  errno = EDOM;
  const int fd = open("there", O_WRONLY | O_CREAT, 0644);
  require(fd == 3 && fsync(fd) == 0 && close(fd) == 0 && errno == EDOM, "errno or a descriptor");
  require(dlerror() != nullptr, "dlerror");
  require(access(reinterpret_cast<const char*>(8), F_OK) == -1 && errno == EFAULT, "a bad address");
  int ends[2];
  pthread_t reader{};
  const auto read_for_ever = [](void* end) -> void* {
    char byte = 0;
    return read(*static_cast<int*>(end), &byte, 1) < 0 ? nullptr : end;
  };
  void* result = nullptr;
  require(pipe(ends) == 0 && pthread_create(&reader, nullptr, read_for_ever, ends) == 0, "thread");
  require(pthread_cancel(reader) == 0 && pthread_join(reader, &result) == 0 && result == PTHREAD_CANCELED, "cancel");
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, void (*)()> scenes{{"spellings", spellings}, {"reused-number", reused_number},
                                                 {"children", children},   {"mutex", mutex},
                                                 {"handlers", handlers},   {"undisturbed", undisturbed}};
  const auto scene = scenes.find(count == 2 ? words[1] : "");
  require(scene != scenes.end(), "no such scene");
  scene->second();
}
