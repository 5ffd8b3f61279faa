// The kernel's accounts of a process, as both sides of the channel read them.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "support/path.h"
#include "trace/collect/preload/channel.h"

namespace sea::trace::preload {

inline Usage usage_in(const rusage& usage) {
  const auto time = [](timeval value) { return value.tv_sec * kSecond + value.tv_usec * 1000; };
  return {time(usage.ru_utime), time(usage.ru_stime), static_cast<uint64_t>(usage.ru_maxrss) * 1024};
}

// From waitid's form to wait's. Negative if the child has not ended.
inline int wait_status_in(const siginfo_t& child) {
  if (child.si_pid == 0) return -1;
  if (child.si_code == CLD_EXITED) return W_EXITCODE(child.si_status, 0);
  if (child.si_code == CLD_DUMPED) return child.si_status | WCOREFLAG;
  return child.si_code == CLD_KILLED ? child.si_status : -1;
}

// The first number after `label`, or 0.
inline uint64_t number_after(std::string_view text, std::string_view label) {
  const size_t found = text.find(label);
  if (found == std::string_view::npos) return 0;
  text = after(text, std::min(text.find_first_not_of(" \t", found + label.size()), text.size()));
  return take_number(text);
}

inline Nanoseconds cpu_wait_in(std::string_view schedstat) {
  return static_cast<Nanoseconds>(number_after(schedstat, " "));
}
inline uint64_t peak_memory_in(std::string_view status) { return number_after(status, "\nVmHWM:") * 1024; }

}  // namespace sea::trace::preload
