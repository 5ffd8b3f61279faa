// What the plug-in and `start-task` share.
#pragma once

#include <stdbool.h>
#include <string.h>
#include <wordexp.h>

// The text after `--sea=`.
#define OPTIONS_VARIABLE "SLURM_SEA_OPTIONS"
// The task's program, if `start-task` has taken its place and was not put before it.
#define PROGRAM_VARIABLE "SLURM_SEA_PROGRAM"
// From the directory that holds both.
#define SEA_PROGRAM "../../../bin/sea"

// A word that is neither an option nor the value of one would be taken for the job's program. Null if there is none.
static inline const char* stray_word(const wordexp_t* words) {
  bool may_be_value = false;
  for (size_t at = 0; at < words->we_wordc; ++at) {
    const char* word = words->we_wordv[at];
    if (word[0] == '-' ? strcmp(word, "--") == 0 : !may_be_value) return word;
    may_be_value = word[0] == '-' && word[1] == '-' && strchr(word, '=') == NULL && strcmp(word, "--quiet") != 0 &&
                   strcmp(word, "--verbose") != 0 && strcmp(word, "--no-history") != 0;
  }
  return NULL;
}

// Splits the text as a shell would, but runs no command in it. Never call it as root for another user.
static inline bool split_options(const char* text, int flags, wordexp_t* words, void (*complain)(const char*, ...)) {
  const int error = wordexp(text, words, WRDE_NOCMD | flags);
  if (error != 0) {
    complain("--sea='%s': %s", text,
             error == WRDE_BADVAL    ? "a variable in it is not set in the job"
             : error == WRDE_CMDSUB  ? "it cannot run a command; put the result in a variable"
             : error == WRDE_BADCHAR ? "put quotes around a word that has one of |&;<>(){}"
                                     : "a quote or a bracket is not closed");
    return false;
  }
  const char* stray = stray_word(words);
  if (stray == NULL) return true;
  complain("--sea takes options of `sea run`, as in --sea='--policy nipype', and '%s' is not one", stray);
  wordfree(words);
  return false;
}
