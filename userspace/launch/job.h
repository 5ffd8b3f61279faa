// Starting the job.
#pragma once

#include <csignal>
#include <set>
#include <string>
#include <vector>

#include "support/fd.h"
#include "support/function_ref.h"

namespace sea {

// What the job must inherit from Sea's caller, and not from Sea.
struct Inheritance {
  sigset_t signal_mask;
  struct sigaction child_action;
};

// Blocks the signals that Sea reads and passes on.
Inheritance take_over_signals();
// Standard input and output are the job's alone, so that a pipe's other end notices when the job is done with it.
void let_go_of_standard_streams();
// Leaves the standard streams too.
void close_all_but(const std::set<int>& kept);
bool connect_pair(Fd& ours, Fd& theirs);
// As a shell would give it.
int status_of(int wait_status);

std::vector<std::string> split(const std::string& text, char separator);
// As exec takes them. They point into `words`.
std::vector<char*> as_arguments(const std::vector<std::string>& words);

// Each is NAME=VALUE.
void set_variables(const std::vector<std::string>& entries);

// Turns this process into the job. Exits as a shell would if it cannot.
[[noreturn]] void become_job(const std::vector<std::string>& command, const Inheritance* inheritance);
// The same, for a job that sees other files than the kernel does. `execute` returns the error.
using Execute = FunctionRef<int(const char* path, char* const* arguments)>;
[[noreturn]] void become_job(const std::vector<std::string>& command, const Inheritance* inheritance, Execute execute,
                             FunctionRef<bool(const std::string&)> exists);

}  // namespace sea
