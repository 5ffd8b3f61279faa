#include "trace/collect/preload/loading.h"

#include "support/sys.h"

namespace sea::trace::preload {

bool needs_loader(const Channel& channel, const char* path, int interpreters_left) {
  if (channel.loader[0] == '\0') return false;
  view::Script script;
  for (Text<256> interpreter; interpreters_left >= 0; --interpreters_left, path = interpreter.c_str()) {
    struct stat status {};
    if (sys::stat(AT_FDCWD, path, status, 0) != 0 || !S_ISREG(status.st_mode)) break;
    const view::ProgramFile file = view::read_program_file({AT_FDCWD, path}, status, script);
    if (script.interpreter.size() == 0)
      return file.can_load && !file.gains_privilege && !view::is_container_runtime(last_component(path)) &&
             may_trap(channel);
    interpreter = std::exchange(script, {}).interpreter;
  }
  return false;
}

}  // namespace sea::trace::preload
