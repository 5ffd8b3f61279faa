// Calls about a whole file system, or that only one file system understands: sync and ioctl.
#include "view/operations/control.h"

#include <cstdarg>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/clients.h"

namespace sea::preload {

void calls::hurry_everything() {
  view::Table* run = current_run();
  if (run != nullptr && run->state().phase != view::Phase::over) view::ask(*run, view::RequestType::hurry);
}

Handled calls::control(int fd, unsigned long request, void* argument) {
  before_use();
  if (view::is_generic_request(request) || !in_run()) return std::nullopt;
  const std::optional<long> result = view::control_on_base(
      *current_run(), fd, request, [&](int real) { return sys::call(SYS_ioctl, real, request, argument); });
  return result ? Handled{*result} : std::nullopt;
}

SEA_WRAP(int, ioctl, (int fd, unsigned long request, ...)) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const Handled result = calls::control(fd, request, argument);
  return result ? static_cast<int>(answer(*result))
                : next<"ioctl", int(int, unsigned long, ...)>()(fd, request, argument);
}

SEA_WRAP(void, sync, ()) {
  calls::hurry_everything();
  next<"sync", void()>()();
}
SEA_WRAP(int, syncfs, (int fd)) {
  calls::hurry_everything();
  return call_next<"syncfs">(fd);
}

}  // namespace sea::preload
