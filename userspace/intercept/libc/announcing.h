// Tells the tracers of `sea run --trace` what the job asked of the view, which the kernel's own records do not show.
#pragma once

#include "intercept/libc/membership.h"

namespace sea::preload {

// One of the job's calls, as the system call that is most like it.
struct JobCall {
  JobCall(long like, At subject, int given_flags = 0, At second = {})
      : number{like}, path{subject}, flags{given_flags}, target{second} {}

  long number;
  At path;
  int flags;
  At target;
};

// What has to be known of a call from before it is served.
struct CallStart {
  Nanoseconds time = 0;
  bool creates = false;
};
CallStart before_announced(view::Table& run, const JobCall& call);
void announce(view::Table& run, const JobCall& call, CallStart start, long result);

// Runs `serve`. If that handles the call and eBPF is listening, announces it as bpf/marks.h describes.
template <class Serve>
[[gnu::always_inline]] inline Handled announced(const JobCall& call, const Serve& serve) {
  view::Table* run = current_run();
  // Set before the job starts.
  const bool announces = run != nullptr && run->header().announces_calls.load(std::memory_order_relaxed);
  const CallStart start = announces ? before_announced(*run, call) : CallStart{};
  const Handled result = serve();
  if (announces && result && *result != -EFAULT) announce(*run, call, start, *result);
  return result;
}

template <class Managed, class Outside>
[[gnu::always_inline]] inline Handled route(const JobCall& call, view::Follow follow, const Managed& managed,
                                            const Outside& outside) {
  return announced(call, [&] { return route(call.path, follow, managed, outside); });
}

}  // namespace sea::preload
