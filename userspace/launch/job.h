// Starting the job.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "support/fd.h"
#include "table/table.h"

namespace sea::run {

// What the job must inherit from Sea's caller, and not from Sea.
struct Inheritance {
  sigset_t signal_mask;
  struct sigaction child_action;
};

// Blocks the signals that Sea reads and passes on.
Inheritance take_over_signals();
// Standard input and output are the job's alone, so that a pipe's other end notices when the job is done with it.
void let_go_of_standard_streams();
bool connect_pair(Fd& ours, Fd& theirs);
// As a shell would give it.
int status_of(int wait_status);

// Turns this process into the job, inside the run if there is one. Exits as a shell would if it cannot.
[[noreturn]] void become_job(const std::vector<std::string>& command, view::Table* run, const Inheritance* inheritance);

// Files on the base that the job will inherit open, such as its log, must keep their inodes.
// Returns their paths.
std::vector<std::string> note_inherited_files(view::Table& table);
// A file on the base, other than those, that a process which outlived the job has open to write. Empty if none.
std::string file_written_by_leftovers(const view::Table& table, const std::vector<std::string>& inherited);
// A process which outlived the job and is writing this file, in a tier or on the base. 0 if none is found.
pid_t leftover_writing(view::Table& table, const std::string& file);

// The directory of the run that this process is in, or nothing.
std::string enclosing_run();
// Turns this process into another program, with no part in any run. Returns the error.
int execute_outside_run(const std::vector<std::string>& command);
// If this process is in a run, has that run pass through for it and starts again without the preload library.
void leave_enclosing_run();

}  // namespace sea::run
