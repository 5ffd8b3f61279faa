// Copies of what the table says, which stay valid while a task waits.
#pragma once

#include <optional>
#include <vector>

#include "uring_flusher/common/context.h"

namespace sea::mover {

// A copy of an entry, and where it is.
struct Placed {
  Entry entry;
  Handle<Entry> parent;
  std::string name;
};
std::optional<Placed> read_entry(view::Table& table, Handle<Entry> entry);
std::optional<Local> read_local(view::Table& table, Handle<Local> local);
// Whether the entry is now in another directory than this one.
bool has_left(view::Table& table, Handle<Entry> entry, Handle<Entry> directory);
// These four need the lock.
// Whether the base has some version of a local file under every name.
bool is_on_base(const view::Table& table, Ref<Local> local);
std::vector<Ref<Entry>> names_of(const view::Table& table, Ref<Local> local);
std::string absolute_path(const view::Table& table, Ref<Entry> entry);
std::string relative_path(const view::Table& table, Ref<Entry> entry);

Handle<Entry> first_name_of(view::Table& table, Handle<Local> local);
std::string path_of(view::Table& table, Handle<Entry> entry);
std::string path_of(view::Table& table, Handle<Local> local);
// Whether the name still stands for a file on the base. NFS cannot remove a directory while one that was in it is open.
bool is_still_base_file(view::Table& table, Handle<Entry> entry);
bool is_on_slow_base(view::Table& table, Handle<Entry> entry);
// No failure if the step had none.
Failure failure_at(view::Table& table, const StepResult& step, Handle<Entry> entry);

// For a failed sync of a file that the job has written in place. The kernel reports that only once.
void report_lost_writes(const Context& context, Handle<Entry> entry, long result);

// lstat, for a file that is about to be removed or replaced unless another node has changed it.
Task<long> last_look(Context& context, At at, struct stat& status);

std::vector<std::string> base_directories(const view::Table& table);

}  // namespace sea::mover
