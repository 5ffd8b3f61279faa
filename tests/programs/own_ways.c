// own_ways SCENE...: uses signals, threads and processes in ways that the trap could disturb, and prints what it sees.
// It is linked in each way that there is. Every scene also reads the file `given`, with a system call of its own.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
enum { kTrapSignal = SIGSYS };
#else
enum { kTrapSignal = SIGTRAP };
#endif

static long inline_call(long number, long a, long b, long c) {
#ifdef __x86_64__
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
#else
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
#endif
}

static int sees_file(void) {
  char byte = 0;
  const long fd = inline_call(SYS_openat, AT_FDCWD, (long)"given", O_RDONLY);
  inline_call(SYS_read, fd, (long)&byte, 1);
  inline_call(SYS_close, fd, 0, 0);
  return byte == 'l';
}

static volatile sig_atomic_t seen;
static void on_signal(int number) { seen += sees_file() ? number : 1000; }

static void handle(int number, void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigfillset(&action.sa_mask);
  sigaction(number, &action, NULL);
}

static void blocked(void) {
  sigset_t all, before, now;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  sigprocmask(SIG_BLOCK, NULL, &now);
  printf("%d %d %d\n", sees_file(), sigismember(&now, kTrapSignal), sigismember(&before, kTrapSignal));
  handle(SIGUSR1, on_signal, 0);
  raise(SIGUSR1);
  sigdelset(&all, SIGUSR1);
  sigsuspend(&all);
  sigprocmask(SIG_SETMASK, &before, NULL);
  sigprocmask(SIG_BLOCK, NULL, &now);
  printf("%d %d %ld\n", seen, sigismember(&now, kTrapSignal), inline_call(SYS_rt_sigprocmask, 9, 8, 0));
}

static void own_handler(void) {
  struct sigaction now;
  handle(kTrapSignal, on_signal, 0);
  raise(kTrapSignal);
  sigaction(kTrapSignal, NULL, &now);
  printf("%d %d\n", seen, now.sa_handler == on_signal);
  handle(SIGUSR2, on_signal, 0);
  sigaction(SIGUSR2, NULL, &now);
  printf("%d %d\n", signal(SIGUSR2, SIG_IGN) == on_signal, now.sa_flags & SA_SIGINFO);
  signal(kTrapSignal, SIG_IGN);
  raise(kTrapSignal);
  for (int number = 1; number < 32; ++number) signal(number, SIG_DFL);
  if (fork() == 0) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    raise(kTrapSignal);
    _exit(0);
  }
  int status = 0;
  wait(&status);
  printf("%d\n", WTERMSIG(status));
}

static sigjmp_buf escape;
static void jump_away(int number) { siglongjmp(escape, number); }

// A wait in the view must end for a signal as a wait in the kernel does, even on a small signal stack.
static void interrupted(void) {
  static char bytes[8192];
  const stack_t stack = {.ss_sp = bytes, .ss_size = sizeof bytes};
  const struct itimerval often = {{0, 20000}, {0, 20000}}, never = {{0, 0}, {0, 0}};
  sigaltstack(&stack, NULL);
  mkfifo("pipe", 0600);
  const int one = open("given", O_RDONLY), other = open("given", O_RDONLY);
  flock(one, LOCK_EX);
  handle(SIGALRM, on_signal, 0);
  setitimer(ITIMER_REAL, &often, NULL);
  printf("%ld %ld\n", inline_call(SYS_openat, AT_FDCWD, (long)"pipe", O_RDONLY),
         inline_call(SYS_flock, other, LOCK_EX, 0));
  if (sigsetjmp(escape, 1) == 0) {
    handle(SIGALRM, jump_away, SA_RESTART);
    inline_call(SYS_openat, AT_FDCWD, (long)"pipe", O_RDONLY);
  }
  setitimer(ITIMER_REAL, &never, NULL);
  printf("%d %d\n", seen > 0 && seen < 1000, unlink("pipe"));
}

// Programs leave signal stacks behind that are tiny, or no longer there.
static void stale_stack(void) {
  const size_t size = 1 << 16;
  const stack_t stack = {.ss_sp = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                         .ss_size = size};
  sigaltstack(&stack, NULL);
  handle(SIGSEGV, on_signal, SA_ONSTACK);
  munmap(stack.ss_sp, size);
  printf("%d\n", sees_file());
}

// As Go's runtime does, in a library that is called on a thread with a small signal stack.
static void small_stack(void) {
  static struct { char below[1 << 16], bytes[1 << 14]; } room;
  const stack_t stack = {.ss_sp = room.bytes, .ss_size = sizeof room.bytes};
  sigaltstack(&stack, NULL);
  handle(SIGURG, on_signal, SA_ONSTACK);
  printf("%d %ld", sees_file(), inline_call(SYS_unlinkat, AT_FDCWD, (long)"missing", 0));
  printf(" %d\n", room.below[0] == 0 && memcmp(room.below, room.below + 1, sizeof room.below - 1) == 0);
}

// As a thread of Go's ends: the memory of its signal stack goes to others before its last calls.
static void stack_given_up(void) {
  static char bytes[1 << 15];
  const stack_t stack = {.ss_sp = bytes, .ss_size = sizeof bytes}, none = {.ss_flags = SS_DISABLE};
  sigset_t all;
  sigfillset(&all);
  sigaltstack(&stack, NULL);
  handle(SIGURG, on_signal, SA_ONSTACK);
  sigprocmask(SIG_SETMASK, &all, NULL);
  inline_call(SYS_sigaltstack, (long)&none, 0, 0);
  memset(bytes, 0, sizeof bytes);
  printf("%d", sees_file());
  printf(" %d\n", bytes[0] == 0 && memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0);
}

static void bad_address(void) {
  printf("%ld %ld\n", inline_call(SYS_chdir, 8, 0, 0), inline_call(SYS_mkdirat, AT_FDCWD, 4096, 0));
}

static void* die_holding(void* mutex) {
  pthread_mutex_lock(mutex);
  inline_call(SYS_mkdirat, AT_FDCWD, (long)"made", 0777);
  return NULL;
}

static void robust_mutex(void) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t* mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_mutex_init(mutex, &attributes);
  if (fork() == 0) _exit(die_holding(mutex) != NULL);
  wait(NULL);
  printf("%d %d\n", pthread_mutex_trylock(mutex) == EOWNERDEAD, rmdir("made"));
}

static void* look(void* result) {
  *(volatile int*)result = sees_file() && fegetround() == FE_UPWARD ? 1 : -1;
  return NULL;
}
static void* wait_for_ever(void* pipe_ends) { return (void*)read(*(int*)pipe_ends, pipe_ends, 1); }

static void threads(void) {
  enum { kCount = 32 };
  static volatile int results[kCount];
  pthread_t thread;
  fesetround(FE_UPWARD);
  for (int index = 0; index < kCount; ++index) {
    pthread_create(&thread, NULL, look, (void*)&results[index]);
    pthread_detach(thread);
  }
  int sum = 0;
  for (int index = 0; index < kCount; ++index) {
    while (results[index] == 0) sched_yield();
    sum += results[index];
  }
  int ends[2];
  void* result = NULL;
  if (pipe(ends) != 0) return;
  pthread_create(&thread, NULL, wait_for_ever, ends);
  usleep(20000);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  printf("%d %d\n", sum, result == PTHREAD_CANCELED);
}

static size_t mapped_pages(void) {
  char text[32] = {0};
  const int fd = open("/proc/self/statm", O_RDONLY);
  const long size = read(fd, text, sizeof text - 1);
  close(fd);
  return size > 0 ? strtoul(text, NULL, 10) : 0;
}

static int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

static int through_vfork(char** words) {
  const pid_t child = vfork();
  if (child == 0) {
    signal(kTrapSignal, SIG_DFL);
    execv(words[0], words);
    _exit(9);
  }
  return status_of(child);
}

static void children(void) {
  char* dynamic[] = {"/bin/cat", "given", NULL};
  char* itself[] = {"/proc/self/exe", NULL};
  char* missing[] = {"./missing", NULL};
  pid_t child = fork();
  if (child == 0) _exit(sees_file());
  printf("%d\n", status_of(child));
  handle(kTrapSignal, on_signal, 0);
  printf("%d %d\n", through_vfork(dynamic), through_vfork(missing));
  posix_spawn(&child, itself[0], NULL, NULL, itself, environ);
  printf("%d %d\n", status_of(child), posix_spawn(&child, missing[0], NULL, NULL, missing, environ));
  raise(kTrapSignal);
  const size_t before = mapped_pages();
  char* quiet[] = {"/bin/true", NULL};
  for (int count = 0; count < 20; ++count) through_vfork(quiet);
  printf("%d %d\n", seen, mapped_pages() - before < 1000);
}

static void watcher(void) {
  char events[256];
  const int fd = inotify_init1(IN_NONBLOCK);
  inotify_add_watch(fd, ".", IN_CREATE);
  close(open("seen", O_WRONLY | O_CREAT, 0644));
  printf("%s\n", read(fd, events, sizeof events) > 0 ? events + sizeof(struct inotify_event) : "nothing");
}

static void long_command(void) {
  enum { kCount = 150000 };
  static char* words[kCount + 1] = {"/bin/true"};
  for (int index = 1; index < kCount; ++index) words[index] = "";
  printf("%d\n", through_vfork(words));
}

// Only for a copy called `made`.
static void renamed(void) {
  char path[4096] = {0};
  printf("%ld\n", inline_call(SYS_openat, AT_FDCWD, (long)"made", O_WRONLY));
  if (rename("made", "moved") != 0 || readlink("/proc/self/exe", path, sizeof path - 1) < 0) return;
  printf("%s\n", strrchr(path, '/'));
}

static void identity(void) {
  char path[4096] = {0}, name[17] = {0};
  struct stat by_link, by_path;
  if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return;
  prctl(PR_GET_NAME, name, 0, 0, 0);
  stat(path, &by_path);
  fstat(open("/proc/self/exe", O_RDONLY), &by_link);
  printf("%s %s %s %s %d\n", path, name, program_invocation_name, (const char*)getauxval(AT_EXECFN),
         by_link.st_ino == by_path.st_ino);
  printf("%d %d %d\n", getenv("SEA_LOAD") != NULL, dup(0), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
}

static void descriptors(void) {
  const int fd = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0644);
  char* bytes = ftruncate(fd, 1 << 20) == 0 ? mmap(NULL, 1 << 20, PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
  if (bytes == NULL) return;
  bytes[5000] = 'x';
  munmap(bytes, 1 << 20);
  printf("%ld %d\n", (long)pwrite(fd, "end", 3, 1 << 20), fsync(fd));
  const struct sockaddr_un address = {AF_UNIX, "socket"};
  const int server = socket(AF_UNIX, SOCK_DGRAM, 0);
  printf("%d\n", bind(server, (const struct sockaddr*)&address, sizeof address));
  printf("%ld\n", (long)sendto(server, "x", 1, 0, (const struct sockaddr*)&address, sizeof address));
  printf("%d\n", unlink("socket"));
}

// The kernel's own headers are not on musl's search path.
static void refuse(uint32_t call, uint32_t action) {
  const struct {
    uint16_t code;
    uint8_t if_so, if_not;
    uint32_t operand;
  } steps[] = {{0x20, 0, 0, 0}, {0x15, 0, 1, call}, {0x06, 0, 0, action}, {0x06, 0, 0, 0x7fff0000}};
  const struct {
    unsigned short count;
    const void* steps;
  } filter = {4, steps};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  printf("%d\n", prctl(PR_SET_SECCOMP, 2, &filter, 0, 0));
}

static void mild_filter(void) {
  handle(SIGSYS, on_signal, 0);
  refuse(SYS_getsid, 0x00030000);  // with SIGSYS
  inline_call(SYS_getsid, 0, 0, 0);
  printf("%d\n", seen);
}

static void strict_filter(void) {
  printf("%d\n", sees_file());
  refuse(SYS_mkdirat, 0x00050000 | EPERM);
  printf("%ld\n", inline_call(SYS_mkdirat, AT_FDCWD, (long)"refused", 0777));
}

static void deadly_filter(void) {
  char* words[] = {"/bin/cat", "given", NULL};
  refuse(SYS_prctl, 0x80000000);  // by killing the process
  exit(through_vfork(words));
}

int main(int count, char** words) {
#define SCENE(name) \
  { #name, name }
  const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {SCENE(blocked),       SCENE(own_handler),   SCENE(interrupted),  SCENE(threads),
                SCENE(children),      SCENE(identity),      SCENE(descriptors),  SCENE(mild_filter),
                SCENE(strict_filter), SCENE(deadly_filter), SCENE(stale_stack),  SCENE(small_stack),
                SCENE(bad_address),   SCENE(robust_mutex),  SCENE(long_command), SCENE(renamed),
                SCENE(watcher),       SCENE(stack_given_up)};
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (size_t index = 0; index < sizeof scenes / sizeof *scenes; ++index) {
    if (count > 1 && strcmp(words[1], scenes[index].name) == 0) scenes[index].play();
  }
  return sees_file() ? 0 : 1;
}
