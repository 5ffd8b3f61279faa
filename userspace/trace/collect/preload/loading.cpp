#include "trace/collect/preload/loading.h"

#include "support/sys.h"

namespace sea::trace::preload {

bool needs_loader(Channel& channel, const char* path, int interpreters_left) {
  if (!channel.traps) return false;
  view::Script script;
  for (Text<256> interpreter; interpreters_left >= 0; --interpreters_left, path = interpreter.c_str()) {
    struct stat status {};
    if (sys::stat(AT_FDCWD, path, status, 0) != 0 || !S_ISREG(status.st_mode)) break;
    const uint64_t key = key_of({status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
                                 static_cast<uint64_t>(to_nanoseconds(status.st_ctim))});
    if (channel.plain_programs.has(key)) break;
    const view::ProgramFile file = view::read_program_file({AT_FDCWD, path}, status, script);
    if (file.linking == view::Linking::glibc) channel.plain_programs.add(key);
    if (script.interpreter.size() == 0)
      return file.can_load && !file.gains_privilege && !view::is_container_runtime(last_component(path)) &&
             may_trap(channel);
    interpreter = std::exchange(script, {}).interpreter;
  }
  return false;
}

}  // namespace sea::trace::preload
