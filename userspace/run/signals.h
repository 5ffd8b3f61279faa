// What the supervisor does with signals, apart from deciding who gets them.
#pragma once

#include <csignal>
#include <string>

namespace sea::run {

// All but faults, which are our own, and job control, which reaches the whole process group by itself.
sigset_t handled_signals();
// "SIGKILL", or "signal 40".
std::string signal_name(int signal);
// Forgets a blocked signal that is waiting for this process.
void discard_pending(int signal);
// Ends this process by the signal, with no core dump. Returns only in the first process of a PID namespace.
void die_of(int signal);

}  // namespace sea::run
