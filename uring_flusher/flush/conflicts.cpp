#include "uring_flusher/flush/conflicts.h"

#include "support/log.h"
#include "table/areas.h"
#include "uring_flusher/common/flush_status.h"
#include "view/lookup_history.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

// Blocks. Tasks often each write the same settings or the same compiled module.
bool have_same_contents(At first, At second) {
  constexpr size_t kBlock = 1 << 20;
  std::array<Fd, 2> files;
  std::array<std::string, 2> blocks;
  for (size_t index = 0; index < files.size(); ++index) {
    const At at = index == 0 ? first : second;
    files[index] = Fd{sys::open(at.dir, at.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  }
  do {
    for (size_t index = 0; index < files.size(); ++index) {
      blocks[index].resize(kBlock);
      const long got = sys::call(SYS_read, files[index].get(), blocks[index].data(), kBlock);
      if (got < 0) return false;
      blocks[index].resize(got);
    }
  } while (blocks[0] == blocks[1] && !blocks[0].empty());
  return blocks[0] == blocks[1];
}

std::string rule_for_sharing(view::Table& table, Handle<Entry> entry) {
  std::string glob;
  for (const char c : table.read([&] { return relative_path(table, entry.ref); })) {
    const bool is_plain = c > ' ' && c < 0x7f && std::strchr("*?[]{}$\\'\",", c) == nullptr;
    if (is_plain || !glob.ends_with('*')) glob += is_plain ? c : '*';
  }
  return "with a --policy that has:\n  [[rule]]\n  glob = \"" + glob + "\"\n  action = \"direct\"";
}

// Blocks.
bool have_same_target(At first, At second) {
  const auto target_of = [](At link) {
    std::string target(PATH_MAX, '\0');
    target.resize(std::max(sys::readlink(link.dir, link.path, target.data(), target.size()), 0L));
    return target;
  };
  const std::string target = target_of(first);
  return !target.empty() && target == target_of(second);
}

Reliance read_reliance(const view::Table& table, const Entry& entry) {
  if (view::is_stable(table, entry)) return Reliance::none;
  const Local& local = table[entry.local];
  if (local.source.is_touched() || (entry.on_base != Kind::none && entry.was_read)) return Reliance::built_on;
  const bool is_own_version = entry.state.is_flushed() && !local.content.is_truncated();
  if (entry.on_base != Kind::none && !is_own_version) return Reliance::none;
  const bool has_looked = local.writes.is_exclusive() || view::may_have_missed(table, table[entry.name]);
  const bool has_looked_around = view::directory_of(table, entry.parent).job_listed ||
                                 view::may_have_missed(table, table[table[entry.parent].name]);
  if (local.writes.is_reopened() && (has_looked || has_looked_around)) return Reliance::built_on;
  const bool is_update = is_own_version && (local.writes.is_reopened() || !local.content.is_data_dirty());
  return has_looked || is_update ? Reliance::looked : Reliance::none;
}

}  // namespace

Reliance reliance_of(view::Table& table, Handle<Entry> name) {
  return table.read([&] { return read_reliance(table, table[name.ref]); });
}

// Nor does a flush win over newer work than a dead run's, over what an unintercepted process of this job wrote, or
// among the nodes of one step, which may each have written a part.
Task<StepResult> Conflicts::make_way(const Snapshot& snapshot, const Snapshot::Target& target, const Placed& placed,
                                     Reliance reliance) {
  view::Table& table = context_.table;
  const Entry& entry = placed.entry;
  const bool passed_through = table.state().passes_through() || table.state().distrust_before > entry.checked_at;
  const bool spans_nodes = table.settings().spans_nodes;
  const bool has_lost_files = context_.has_lost_files();
  const bool is_fault = has_lost_files || spans_nodes || (passed_through && entry.state.is_flushed());
  if (!context_.recovering && !is_fault && reliance == Reliance::none) co_return StepResult{};

  const At at = target.directory.at(placed.name);
  const At copy = target.directory.at(target.temporary.text);
  // Making the temporary file told the client whether the directory had changed, but that may be long ago.
  if (sys::now() - snapshot.taken_at > kSecond) co_await refresh_names(context_.loop, target.directory);
  struct stat there {};
  // FUSE goes on saying that a name is missing, whatever it learns of the directory.
  const view::Ask who = table.read([&] { return view::way_to_look_anew(table, placed.parent.ref); });
  long found = 0;
  if (who == view::Ask::anew_on_fuse && entry.on_base == Kind::none)
    found = co_await context_.loop.call("stat", [&] { return view::stat_on_base(at, there, who); });
  if (found == 0) found = co_await last_look(context_, at, there);
  if (found < 0) co_return StepResult{found == -ENOENT ? 0 : found, "stat"};
  // The job may still be writing to the file that it has replaced, or to another name of it, which keeps what it holds.
  const bool changed_by_job = (entry.use.is_written() || (S_ISREG(there.st_mode) && there.st_nlink > 1)) &&
                              entry.version.inode == there.st_ino && !context_.recovering && !is_fault;
  bool is_expected = changed_by_job || temporaries_.accounts_for(target.entry, there);
  if (!is_expected && !has_lost_files && there.st_size == snapshot.copy_at(target).st_size) {
    co_await context_.loop.call("compare", [&] {
      return is_expected = S_ISLNK(there.st_mode) ? have_same_target(at, copy) : have_same_contents(at, copy), 0;
    });
  }
  const bool is_last_trace =
      has_lost_files && (entry.is_preexisting() || table.read([&] {
        return view::may_hold_original(table, entry) && FlushStatus::of(table, snapshot.handle.ref).replaces;
      }));
  if (is_expected && !is_last_trace) co_return StepResult{};

  if (spans_nodes && !has_lost_files && !context_.recovering) {
    context_.report_wrong_result("tasks on several nodes wrote " + printable(path_of(table, target.entry)) +
                                 ", and each node had its own copy, so it may be incomplete. Run again " +
                                 rule_for_sharing(table, target.entry));
  } else if (!context_.recovering && !has_lost_files && reliance == Reliance::built_on) {
    context_.report_wrong_result("this job and another each changed their own copy of " +
                                 printable(path_of(table, target.entry)) +
                                 ". Merge the two by hand. Jobs that share it must run one after the other, or " +
                                 rule_for_sharing(table, target.entry));
  } else if (!context_.recovering && is_fault) {
    Transaction{table}.edit_state().integrity.doubt();
  }
  co_return set_aside(context_, target.entry, !is_expected) ? StepResult{}
                                                            : StepResult{-EEXIST, "keep both versions of"};
}

}  // namespace sea::mover
