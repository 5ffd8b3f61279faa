#include "intercept/trap/own_program.h"

#include "intercept/libc/raw_calls.h"

namespace sea::trap {
namespace {

using preload::Handled;
using syscalls::Kind;

constinit const char* own_program = nullptr;

bool is_own_link(std::string_view path) {
  if (!starts_with(path, "/proc/") || !path.ends_with("/exe")) return false;
  take_component(path);
  std::string_view process = take_component(path);
  if (path != "/exe") return false;
  return process == "self" || process == "thread-self" ||
         (take_number(process) == static_cast<uint64_t>(sys::process_id()) && process.empty());
}

long read_own_link(char* target, long size) {
  if (size <= 0) return -EINVAL;
  const Pooled<PathText> shown;
  *shown << own_program;
  if (preload::has_mount()) view::show_in_mount(*preload::current_run(), *shown);
  size = std::min(size, static_cast<long>(shown->size()));
  std::memcpy(target, shown->c_str(), size);
  return size;
}

}  // namespace

void set_own_program(const char* path) { own_program = path; }

Handled serve_own_program(long number, preload::Words word) {
  const syscalls::SystemCall call = syscalls::describe(number);
  if (own_program == nullptr || !call.takes_path() || call.changes_names()) return std::nullopt;
  const size_t position = call.subject.detail;
  const char* path = word[position];
  if (path == nullptr || !is_own_link(path)) return std::nullopt;
  if (call.kind == Kind::read_link) return read_own_link(word[position + 1], word[position + 2]);
  const long flags = call.kind == Kind::open_how ? 0 : preload::argument(word, call.flags).value;
  if (call.about_link || (flags & (call.kind == Kind::open ? O_NOFOLLOW : AT_SYMLINK_NOFOLLOW)) != 0)
    return std::nullopt;
  word[position].value = sys::word(own_program);
  const Handled handled = preload::route_call(number, word, nullptr);
  return handled ? *handled : preload::call_kernel(number, word);
}

}  // namespace sea::trap
