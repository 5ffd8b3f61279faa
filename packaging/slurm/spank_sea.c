// The Slurm plug-in behind `sbatch --sea` and `srun --sea`. It makes `start-task` the program that Slurm executes,
// which then becomes `sea run`, so Sea has the task's process id and gets its signals.
//
// On a node this file runs as root, but for slurm_spank_task_init. As root it only stores the user's text, and takes
// programs and their arguments from its own directory and plugstack.conf alone.
//
// It needs nothing but Slurm's headers, so that a site can compile it for its own Slurm.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "task_options.h"

SPANK_PLUGIN(sea, 1)

// How Slurm hands the option down to every srun and sbatch that the job starts.
static const char kInherited[] = "SLURM_SPANK__SLURM_SPANK_OPTION_sea_sea";

static char* options;  // null without --sea

// Gives the path of a file in this plug-in's directory.
static const char* beside_plugin(const char* name, char path[static PATH_MAX]) {
  Dl_info found = {.dli_fname = ""};
  dladdr(kInherited, &found);
  const char* slash = strrchr(found.dli_fname, '/');
  snprintf(path, PATH_MAX, "%.*s/%s", slash != NULL ? (int)(slash - found.dli_fname) : 0, found.dli_fname, name);
  return path;
}

// A mistake is better found now than after hours in the queue.
static bool can_submit(const char* text) {
  // mpirun would inherit it, and have Sea on some of its nodes only.
  if (strcmp(program_invocation_short_name, "salloc") == 0) {
    slurm_error("--sea is for sbatch and srun; in an allocation, write `srun --sea`");
    return false;
  }
  wordexp_t words;
  if (!split_options(text, 0, &words, slurm_error)) return false;
  wordfree(&words);
  return true;
}

static int take_option(int value, const char* text, int is_remote) {
  (void)value;
  // Slurm writes a missing argument as "(null)" when it passes the option on in a variable.
  if (text == NULL || strcmp(text, "(null)") == 0) text = "";
  if (!is_remote && !can_submit(text)) return -1;
  free(options);
  options = strdup(text);
  return options != NULL ? 0 : -1;
}

static bool asks_for_epilog(int count, char** arguments) { return count > 0 && strcmp(arguments[0], "epilog") == 0; }

int slurm_spank_init(spank_t spank, int count, char** arguments) {
  static struct spank_option option = {
      .name = "sea",
      .arginfo = "OPTIONS",
      .usage = "Run under Sea, on the node's own memory and disk. OPTIONS, if any, are those of `sea run`.",
      .has_arg = 2,  // optional
      .cb = take_option};
  if (count > 0 && !asks_for_epilog(count, arguments))
    slurm_error("sea: plugstack.conf: '%s' is ignored; only `epilog` and its options can follow the path",
                arguments[0]);
  spank_option_register(spank, &option);
  return 0;
}

static uint32_t step_of(spank_t spank) {
  uint32_t step = 0;
  spank_get_item(spank, S_JOB_STEPID, &step);
  return step;
}

// Null if `starter` can be put before the task's program.
static const char* objection_to(spank_t spank, const char* starter, char** command) {
  char ignored[1];
  char sea[PATH_MAX];
  if (access(starter, X_OK) != 0 || access(beside_plugin(SEA_PROGRAM, sea), X_OK) != 0)
    return "Sea's programs are not where the task can run them";
  if (spank_getenv(spank, "SLURM_CONTAINER", ignored, sizeof ignored) != ESPANK_ENV_NOEXIST)
    return "the task starts in a container; write `sea run` inside it";
  // Slurm completes the name later, and only if it is the first word.
  if (command[0][0] != '\0' && command[0][strlen(command[0]) - 1] == '/')
    return "--bcast names a directory; give it a file's name";
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 11, 0)
  // The job's command is then the name and the text of the configuration, and each task has another.
  if (command[1] != NULL && strchr(command[1], '\n') != NULL && access(command[0], R_OK) == 0 &&
      access(command[0], X_OK) != 0)
    return "--multi-prog needs Slurm 23.11; write `sea run --` before each program";
#endif
  return NULL;
}

static spank_err_t put_first(spank_t spank, const char* starter, char** command) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
  (void)command;
  spank_unsetenv(spank, PROGRAM_VARIABLE);
  return spank_prepend_task_argv(spank, 1, &starter);
#else
  // The task's arguments are the job's own array, which cannot grow. This process is the task, so the change is its
  // own. Executing Sea here instead would skip the later plug-ins, the task prologs and the job's resource limits.
  const spank_err_t error = spank_setenv(spank, PROGRAM_VARIABLE, command[0], 1);
  if (error == ESPANK_SUCCESS) command[0] = (char*)starter;
  return error;
#endif
}

// Called in each task, as the job's user.
int slurm_spank_task_init(spank_t spank, int count, char** arguments) {
  (void)count, (void)arguments;
  // Unless --export has ALL, Slurm 22.05 gives a batch job the option only in this form.
  static char inherited[1 << 16];
  if (options == NULL && step_of(spank) == SLURM_BATCH_SCRIPT &&
      spank_getenv(spank, kInherited, inherited, sizeof inherited) == ESPANK_SUCCESS)
    take_option(0, inherited, 1);
  if (options == NULL) return 0;
  // The run looks after the steps that its job starts. With the same options they would each overwrite its --stats,
  // and discard scratch files that a later step needs.
  spank_unsetenv(spank, kInherited);
  int words = 0;
  char** command = NULL;
  if (spank_get_item(spank, S_JOB_ARGV, &words, &command) != ESPANK_SUCCESS || words == 0) return 0;
  static char starter[PATH_MAX];
  const char* objection = objection_to(spank, beside_plugin("start-task", starter), command);
  if (objection == NULL) {
    spank_err_t error = spank_setenv(spank, OPTIONS_VARIABLE, options, 1);
    if (error == ESPANK_SUCCESS) error = put_first(spank, starter, command);
    if (error != ESPANK_SUCCESS) objection = spank_strerror(error);
  }
  if (objection != NULL) dprintf(STDERR_FILENO, "sea: warning: this task runs without Sea: %s\n", objection);
  return 0;
}

static void run_and_log(char** command, char** environment) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
  // slurmstepd blocks the signals that bound the epilog's time.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0], &files, &attributes, command, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error != 0) slurm_error("sea: cannot run %s: %s", command[0], strerror(error));
  FILE* output = fdopen(ends[0], "r");
  for (char line[PATH_MAX]; output != NULL && fgets(line, sizeof line, output) != NULL;)
    slurm_info("%.*s", (int)strcspn(line, "\n"), line);
  output != NULL ? fclose(output) : close(ends[0]);
  if (error == 0) waitpid(child, NULL, 0);
}

// job_container/tmpfs erases a job's /tmp and /dev/shm as its extern step ends, which is before any Epilog. This call
// is the last that a plug-in gets before then.
int slurm_spank_exit(spank_t spank, int count, char** arguments) {
  if (spank_context() != S_CTX_REMOTE || !asks_for_epilog(count, arguments) || step_of(spank) != SLURM_EXTERN_CONT)
    return 0;
  uint32_t job = 0;
  uid_t user = 0;
  gid_t group = 0;
  if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
      spank_get_item(spank, S_JOB_UID, &user) != ESPANK_SUCCESS ||
      spank_get_item(spank, S_JOB_GID, &group) != ESPANK_SUCCESS)
    return 0;
  char variables[3][32];
  snprintf(variables[0], sizeof variables[0], "SLURM_JOB_ID=%u", job);
  snprintf(variables[1], sizeof variables[1], "SLURM_JOB_UID=%u", user);
  snprintf(variables[2], sizeof variables[2], "SLURM_JOB_GID=%u", group);
  char* environment[] = {variables[0], variables[1], variables[2], NULL};
  char path[PATH_MAX];
  char* command[count + 1];
  command[0] = (char*)beside_plugin("epilog", path);
  for (int at = 1; at <= count; ++at) command[at] = at < count ? arguments[at] : NULL;
  run_and_log(command, environment);
  return 0;
}
