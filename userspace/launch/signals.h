// What the supervisor does with signals, apart from deciding who gets them.
#pragma once

#include <csignal>
#include <set>
#include <string>

namespace sea {

// All but faults, which are our own, and job control, which reaches the whole process group by itself.
sigset_t handled_signals();
// "SIGKILL", or "signal 40".
std::string signal_name(int signal);
// Forgets a blocked signal that is waiting for this process.
void discard_pending(int signal);
// A shell that had an interrupt too stops its script only if its command died of it. So if the job died of one that
// went to the whole group, this process does the same, with no core dump.
void die_if_interrupted(int signal, const std::set<int>& sent_to_group);

}  // namespace sea
