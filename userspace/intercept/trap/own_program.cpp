#include "intercept/trap/own_program.h"

#include "intercept/trap/client.h"
#include "support/pooled.h"
#include "view/migration/descriptors.h"

namespace sea::trap {
namespace {

using preload::Handled;
using syscalls::Kind;

constinit uintptr_t program_address = 0;
constinit const char* first_path = nullptr;

uintptr_t take_hexadecimal(std::string_view& text) {
  const uintptr_t value = take_number(text, 16);
  text = after(text, std::min<size_t>(1, text.size()));
  return value;
}

// A mapping's link follows the file through a rename and a removal, as /proc/self/exe does.
void find_program(PathText& path) {
  Text<64> link{"/proc/self/map_files/"};
  view::for_each_line("/proc/self/maps", [&](std::string_view line) {
    std::string_view rest = line;
    if (take_hexadecimal(rest) > program_address || take_hexadecimal(rest) <= program_address) return true;
    for (std::string_view range = view::take_word(line); !range.empty();) {  // there, with no zeros in front
      range = after(range, range.find_first_not_of('0'));
      const size_t size = std::min(range.find('-'), range.size() - 1) + 1;
      link << before(range, size);
      range = after(range, size);
    }
    return false;
  });
  const Pooled<std::array<char, PATH_MAX>> target;
  const long size = sys::call(SYS_readlinkat, AT_FDCWD, link.c_str(), target->data(), target->size());
  path << (size > 0 ? std::string_view{target->data(), static_cast<size_t>(size)} : first_path);
  if (client::show_path(path)) return;
  path.clear();
  path << first_path << " (deleted)";
}

bool is_own_link(std::string_view path) {
  if (!starts_with(path, "/proc/") || !path.ends_with("/exe")) return false;
  take_component(path);
  std::string_view process = take_component(path);
  if (path != "/exe") return false;
  return process == "self" || process == "thread-self" ||
         (take_number(process) == static_cast<uint64_t>(sys::process_id()) && process.empty());
}

long read_own_link(const PathText& shown, char* target, long size) {
  if (size <= 0) return -EINVAL;
  size = std::min(size, static_cast<long>(shown.size()));
  std::memcpy(target, shown.c_str(), size);
  return size;
}

}  // namespace

void set_own_program(uintptr_t address, const char* path) {
  program_address = address;
  first_path = path;
}

Handled serve_own_program(long number, preload::Words word) {
  const syscalls::SystemCall call = syscalls::describe(number);
  if (first_path == nullptr || !call.takes_path() || call.changes_names()) return std::nullopt;
  const size_t position = call.subject.detail;
  const char* path = word[position];
  if (path == nullptr || !is_own_link(path)) return std::nullopt;
  PathText program;
  find_program(program);
  if (call.kind == Kind::read_link) return read_own_link(program, word[position + 1], word[position + 2]);
  const long flags = call.kind == Kind::open_how ? 0 : preload::argument(word, call.flags).value;
  if (call.about_link || (flags & (call.kind == Kind::open ? O_NOFOLLOW : AT_SYMLINK_NOFOLLOW)) != 0)
    return std::nullopt;
  word[position].value = sys::word(program.c_str());
  const Handled handled = client::serve(number, word);
  return handled ? *handled : preload::call_kernel(number, word);
}

}  // namespace sea::trap
