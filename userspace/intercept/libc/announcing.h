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

Handled serve_and_announce(view::Table& run, const JobCall& call, FunctionRef<Handled()> serve);

// Runs `serve`. If that handles the call and eBPF is listening, announces it as bpf/marks.h describes.
template <class Serve>
Handled announced(const JobCall& call, const Serve& serve) {
  view::Table* run = current_run();
  // Set before the job starts.
  if (run == nullptr || !run->header().announces_calls.load(std::memory_order_relaxed)) [[likely]]
    return serve();
  return serve_and_announce(*run, call, serve);
}

inline Handled route(const JobCall& call, view::Follow follow, FunctionRef<view::Result(view::Location&)> managed,
                     FunctionRef<Handled(At)> outside) {
  return announced(call, [&] { return route(call.path, follow, managed, outside); });
}

}  // namespace sea::preload
