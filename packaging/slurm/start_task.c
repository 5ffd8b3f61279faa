// What Slurm executes for a task that has --sea. It becomes `sea run OPTIONS -- PROGRAM ARGUMENT...`.
// It comes after the task prologs, so the options can use their variables. A shell would alter the job's environment.
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "task_options.h"

enum { kCannotStart = 125 };

__attribute__((format(printf, 1, 2))) static void complain(const char* format, ...) {
  va_list values;
  va_start(values, format);
  fputs("sea: error: ", stderr);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
}

// The string outlives its variable, since it lies on the process's first stack.
static char* take_variable(const char* name) {
  char* value = getenv(name);
  unsetenv(name);
  return value;
}

// Slurm looks in the working directory for a program that is not on the PATH, and `sea run` does not.
static char* as_slurm_finds(char* program) {
  static char path[PATH_MAX];
  if (program == NULL || strchr(program, '/') != NULL) return program;
  for (const char* rest = getenv("PATH"); rest != NULL && *rest != '\0'; rest += strspn(rest, ":")) {
    const int size = (int)strcspn(rest, ":");
    snprintf(path, sizeof path, "%.*s/%s", size, rest, program);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) return program;
    rest += size;
  }
  snprintf(path, sizeof path, "./%s", program);
  return access(path, F_OK) == 0 ? path : program;
}

int main(int count, char** arguments) {
  const char* options = take_variable(OPTIONS_VARIABLE);
  char* program = take_variable(PROGRAM_VARIABLE);
  const char* slash = count > 0 ? strrchr(arguments[0], '/') : NULL;
  if (options == NULL || slash == NULL) {
    complain("only Sea's Slurm plug-in starts this program; write `sbatch --sea` or `srun --sea`");
    return kCannotStart;
  }
  wordexp_t words;
  if (!split_options(options, WRDE_UNDEF, &words, complain)) return kCannotStart;

  char sea[PATH_MAX];
  snprintf(sea, sizeof sea, "%.*s/%s", (int)(slash - arguments[0]), arguments[0], SEA_PROGRAM);
  char** command = calloc(words.we_wordc + (size_t)count + 4, sizeof(char*));
  if (command != NULL) {
    char** next = command;
    *next++ = sea;
    *next++ = "run";
    for (size_t at = 0; at < words.we_wordc; ++at) *next++ = words.we_wordv[at];
    *next++ = "--";
    char** job = next;
    if (program != NULL) *next++ = program;
    for (int at = 1; at < count; ++at) *next++ = arguments[at];
    *job = as_slurm_finds(*job);
    execv(sea, command);
  }
  complain("cannot run %s: %s", sea, strerror(errno));
  free(command);
  return kCannotStart;
}
