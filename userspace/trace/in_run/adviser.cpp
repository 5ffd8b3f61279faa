#include "trace/in_run/adviser.h"

#include "table/events.h"
#include "table/inode_map.h"
#include "view/resolve/location.h"

namespace sea::trace {
namespace {

constexpr size_t kMostFilesRemembered = 1 << 16;
// The kernel's own read-ahead does for a smaller one.
constexpr uint64_t kLargeFile = 1 << 20;
// The mover looks at an open file again after a part of its age, so it finds a younger one closed soon enough.
constexpr Nanoseconds kLongOpen = 200 * kMillisecond;

}  // namespace

void Adviser::hear(const Event& event) {
  if (table_.state().phase != view::Phase::caching) return;
  if (const auto* open = std::get_if<Open>(&event); open != nullptr && open->place == kOnBase) note_open(*open);
  if (const auto* use = std::get_if<Use>(&event)) {
    if (use->page_misses > 0) note_page_miss(*use);
    if (use->written.calls > 0 || use->mapped_to_write > 0) note_close(*use);
  }
}

view::Handle<view::Entry> Adviser::file_on_base(const std::string& path) {
  const view::Location at{table_, {AT_FDCWD, path.c_str()}, view::Follow::no};
  const bool is_found = at.error == 0 && at.managed && at.node.kind == view::Kind::file && !at.node.local;
  return is_found ? at.node.entry : view::Handle<view::Entry>{};
}

void Adviser::note_open(const Open& open) {
  if (large_files_.size() >= kMostFilesRemembered) large_files_.clear();
  if (open.size >= kLargeFile)
    large_files_.insert_or_assign({open.inode.device, open.inode.number}, LargeFile{open.path});
  if ((open.flags & (Open::around_view | Open::writes)) == Open::around_view) note_unserved_read(open);
}

// Most are the dynamic loader's. The mover hears of each as if the view had opened it.
void Adviser::note_unserved_read(const Open& open) {
  if (unserved_reads_.size() >= kMostFilesRemembered ||
      !unserved_reads_.emplace(open.inode.device, open.inode.number).second)
    return;
  const view::Handle<view::Entry> entry = file_on_base(open.path);
  const view::Settings& settings = table_.settings();
  view::Transaction tx{table_};
  if (!table_.alive(entry) || !tx[entry.ref].is_preexisting() || tx[entry.ref].use.is_opened()) return;
  if (settings.reads_ahead || settings.keeps_reads) view::post_hint(tx, entry.ref, view::Event::read);
  if (settings.notes_usage) view::post_hint(tx, entry.ref, view::Event::input, static_cast<int64_t>(open.size));
}

void Adviser::note_page_miss(const Use& use) {
  const auto found = large_files_.find({use.inode.device, use.inode.number});
  if (found == large_files_.end() || !table_.settings().reads_ahead) return;
  LargeFile& file = found->second;
  if (!file.entry) file.entry = file_on_base(file.path);
  if (!file.entry) return static_cast<void>(large_files_.erase(found));
  view::Transaction tx{table_};
  if (table_.alive(file.entry))
    view::post_hint(tx, file.entry.ref, view::Event::page_miss, static_cast<int64_t>(use.ranges_read.front().start));
}

// Only a lease can tell the mover whether that was the last close, so this has it ask for one now.
void Adviser::note_close(const Use& use) {
  const view::Handle<view::Local> local = view::find_local(table_, {use.inode.device, use.inode.number});
  const Nanoseconds opened_before = sys::now() - kLongOpen;
  const auto is_waiting = [&] {
    return table_.alive(local) && table_[local.ref].is_dirty() && table_[local.ref].touched_at < opened_before;
  };
  if (!table_.read(is_waiting)) return;
  if (view::Transaction tx{table_}; is_waiting()) view::post_event(tx, local.ref);
}

}  // namespace sea::trace
