// Making way for whatever opens files without passing through the view: the kernel, the dynamic loader, and
// programs that the preload library cannot enter.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// Brings the base level with the view, and keeps it so for as long as this process lives.
int begin_pass_through(Table& table, std::string_view program);
bool is_unintercepted(Table& table);
// Ends the pass-through for this process early.
void end_pass_through(Table& table);
// Records a process as unintercepted. Needs the lock.
void add_unintercepted(Transaction& tx, std::optional<int32_t> process);
// Ends the pass-through for another process.
void end_pass_through_for(Table& table, int32_t id);

// Tells the view of the base's files that this process has open, and did not open through it. `visit` gets each
// one's path.
void note_inherited_files(Table& table, FunctionRef<void(std::string_view)> visit);
// The same as a program starts, if an unintercepted process may have opened them.
inline void note_files_from_pass_through(Table& table) {
  const State& state = table.state();
  if (state.passes_through() || (state.distrust_before != 0 && sys::now() < state.distrust_before + kSecond))
    note_inherited_files(table, [](std::string_view) {});
}

// Replaces a descriptor of a placeholder with one of the same directory on the base, unless that would drop a lock.
int settle_descriptor(Table& table, int fd);
// Moves a working directory that is a placeholder to the same directory on the base.
int settle_working_directory(Table& table);

enum class KernelAccess : uint8_t {
  path_only,  // the directories and links that lead there
  to_read,    // ... and the file, whose local copy stays
  to_write,   // ... and it does not
};
struct KernelFlush {
  int error = 0;  // minus the one that the job would get
  bool is_managed = false;
};
// Makes `path`, exactly as it is, lead the kernel to what the job sees there.
KernelFlush flush_for_kernel(Table& table, const char* path, Follow follow, KernelAccess access);
// Tells the view that libc has just written the file at `path` on the base.
void notice_write(Table& table, const char* path);
// Gives the base the shared libraries that the job has made, and takes away those that it has removed.
int flush_libraries(Table& table);

}  // namespace sea::view
