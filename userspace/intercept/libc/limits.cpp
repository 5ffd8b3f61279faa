// The calls by which a process limits its own address space, of which the table takes a part.
#include <sys/resource.h>

#include "intercept/libc/calls.h"

namespace sea::preload {

void calls::before_limiting(pid_t process, int resource, const rlimit* limit) {
  if (resource == RLIMIT_AS && limit != nullptr && (process == 0 || process == sys::process_id()))
    fit_address_space(limit->rlim_cur);
}

void calls::before_changing_user(uid_t effective, std::string_view function) {
  const view::Table* run = current_run();
  if (run != nullptr && run->settings().user == 0 && effective != 0 && effective != static_cast<uid_t>(-1))
    leave_run(function);
}

SEA_WRAP(int, setrlimit, (int resource, const rlimit* limit)) {
  calls::before_limiting(0, resource, limit);
  return call_next<"setrlimit">(resource, limit);
}
SEA_ALIAS(setrlimit64, setrlimit);

SEA_WRAP(int, prlimit, (pid_t process, int resource, const rlimit* limit, rlimit* earlier)) {
  calls::before_limiting(process, resource, limit);
  return call_next<"prlimit">(process, resource, limit, earlier);
}
SEA_ALIAS(prlimit64, prlimit);

}  // namespace sea::preload
