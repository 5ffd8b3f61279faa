// The job's place in a run: entering it, leaving it, and outliving it.
#pragma once

#include "launch/job.h"
#include "launch/job_observer.h"
#include "table/table.h"

namespace sea::run {

[[noreturn]] void become_job_in_run(const std::vector<std::string>& command, view::Table& table,
                                    const Inheritance& inheritance, JobObserver& observer);

// Files on the base that the job will inherit open, such as its log, must keep their inodes.
// Returns their paths.
std::vector<std::string> note_inherited_files(view::Table& table);
// A file on the base, other than those, that a process which outlived the job has open to write. Empty if none.
std::string file_written_by_leftovers(const view::Table& table, const std::vector<std::string>& inherited);
// A process which outlived the job and is writing this file, in a tier or on the base. 0 if none is found.
pid_t leftover_writing(view::Table& table, const std::string& file);

// The directory of the run that this process is in, or nothing.
std::string enclosing_run();
// So that the programs which this process starts have no part in any run.
void remove_run_from_environment();
// Turns this process into another program, with no part in any run. Returns the error.
int execute_outside_run(const std::vector<std::string>& command);
// If this process is in a run, asks that run to write through while it lives, and starts it again without the
// preload library.
void leave_enclosing_run();

}  // namespace sea::run
