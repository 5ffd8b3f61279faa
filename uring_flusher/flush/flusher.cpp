#include "uring_flusher/flush/flusher.h"

#include <bit>

#include "support/log.h"
#include "table/areas.h"
#include "uring_flusher/flush/appending.h"
#include "uring_flusher/flush/directory_publisher.h"
#include "uring_flusher/flush/patching.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

bool could_be_stale(int error) { return error == ENOENT || error == ESTALE || error == EACCES; }

}  // namespace

Task<Failure> Flusher::flush(Handle<Local> local, FlushOptions options) {
  constexpr int kMostAttempts = 50;
  const KeyedSemaphore::Permit pass = co_await files_.enter(local.serial);
  const KeyedSemaphore::Permit descriptors = co_await under_way_.enter();
  for (int attempt = 1, errors = 0;; ++attempt) {
    Snapshot snapshot{local, options};
    const Failure error = co_await flush_once(snapshot);
    if (error.reason == Reason::superseded) {
      if (!options.insist) co_return Failure{};
      if (attempt == kMostAttempts) co_return Failure{Reason::in_use, "take a whole copy of", error.path};
    } else if (could_be_stale(error.code) && errors++ == 0) {
      directories_.close_all();
    } else {
      co_return error;
    }
  }
}

Task<Failure> Flusher::make_directory(Handle<Entry> directory, std::vector<Handle<Local>> files, FlushOptions options) {
  // The nodes of a step mostly make the same directories.
  if (!files.empty() && !context_.table.settings().spans_nodes) co_await publish_whole(directory, files, options);
  const bool is_made = !files.empty() && context_.table.read([&] {
    return !view::is_new_directory(context_.table, context_.table[directory.ref]);
  });
  if (is_made) co_return Failure{};
  const OpenDirectory made = co_await directories_.open(directory, Directories::Purpose::itself);
  co_return made.error;
}

// It waits for no permit while it has the directory, since the holder may be waiting for that.
Task<> Flusher::publish_whole(Handle<Entry> directory, const std::vector<Handle<Local>>& files, FlushOptions options) {
  std::vector<KeyedSemaphore::Permit> permits;
  while (permits.size() < DirectoryPublisher::kWidth) {
    std::optional<KeyedSemaphore::Permit> descriptors = under_way_.try_enter();
    if (!descriptors) co_return {};
    permits.push_back(std::move(*descriptors));
  }
  std::vector<Snapshot> snapshots;
  snapshots.reserve(files.size());
  for (const Handle<Local> file : files) {
    std::optional<KeyedSemaphore::Permit> pass = files_.try_enter(file.serial);
    if (!pass) continue;
    permits.push_back(std::move(*pass));
    snapshots.push_back({file, options});
  }
  const auto take = [&](Snapshot& snapshot) -> Task<bool> {
    const std::optional<StepResult> taken = snapshot.take(context_.table, writers_);
    const Local& local = snapshot.local;
    if (!taken || taken->failed() || local.links != 1 || local.update) co_return false;
    co_await choose_precision(snapshot);
    co_return true;
  };
  DirectoryPublisher publisher{context_, directories_, temporaries_, writer_, directory, take};
  co_await publisher.publish(snapshots);
  for (Snapshot& snapshot : snapshots) {
    if (!snapshot.sent) continue;
    if (snapshot.local.kind == Kind::file) count_published(snapshot);
    record_clean(snapshot);
  }
  co_return {};
}

Task<Failure> Flusher::flush_once(Snapshot& snapshot) {
  view::Table& table = context_.table;
  const std::optional<StepResult> taken = snapshot.take(table, writers_);
  if (!taken) co_return Failure{};
  if (taken->result == -ENOENT) context_.report_wipe();
  if (taken->failed()) co_return failure_at(table, *taken, snapshot.targets[0].entry);

  const auto checkpoint = checkpoints_.find(snapshot.handle.serial);
  const bool unchanged = snapshot.all_flushed && !snapshot.local.mapping.is_writable() &&
                         checkpoint != checkpoints_.end() && checkpoint->second == Signature::of(snapshot);
  if (snapshot.local.update) co_return co_await send_update(snapshot, unchanged);
  StepResult updated = StepResult::superseded();
  if (!unchanged && snapshot.all_flushed && !snapshot.local.content.is_data_dirty() &&
      snapshot.local.kind == Kind::file)
    updated = co_await updater_.update_metadata(snapshot);
  auto sent = extendable_.extract(snapshot.handle.serial);
  if (sent && (unchanged || !updated.failed()) && snapshot.may_grow) {
    if (!unchanged) sent.mapped().version = view::Version::of(snapshot.on_base);
    extendable_.insert(std::move(sent));
  } else if (sent && !unchanged && updated.failed() && snapshot.all_flushed &&
             (snapshot.has_writer || !snapshot.may_narrow)) {
    updated = co_await updater_.extend(snapshot, std::move(sent.mapped()));
    snapshot.sent = !updated.failed();
  }
  if (snapshot.options.in_place && !unchanged && updated.failed() && snapshot.all_flushed) {
    updated = co_await updater_.overwrite(snapshot);
    snapshot.sent = !updated.failed();
  }
  Failure error;
  const bool only_touched =
      snapshot.local.source.is_touched() && snapshot.metadata.status.st_size == 0 && !snapshot.all_flushed;
  if (only_touched) {
    error = co_await publisher_.touch(snapshot);
  } else if (!unchanged && updated.failed()) {
    co_await choose_precision(snapshot);
    error = co_await publisher_.publish(snapshot);
    snapshot.sent = !error;
    if (!error && snapshot.local.kind == Kind::file) count_published(snapshot);
  }
  if (!error) record_clean(snapshot);
  co_return error;
}

Task<Failure> Flusher::send_update(Snapshot& snapshot, bool unchanged) {
  view::Table& table = context_.table;
  const Handle<Entry> name = snapshot.targets[0].entry;
  // The job may be reading what other nodes write to it, and only a sending looks for that.
  const bool is_due_a_look = table.read([&] {
    return table[name.ref].checked_at < sys::now() - view::kTrustFor && !view::is_stable(table, table[name.ref]);
  });
  StepResult step;
  if (snapshot.local.source.is_appending()) {
    step = co_await send_appends(context_, directories_, snapshot);
  } else if (!unchanged || is_due_a_look) {
    step = co_await send_patches(context_, directories_, snapshot);
    if (step.result == kPatchedFileIsGone && keep_as_whole_file(snapshot)) step = StepResult::superseded();
  }
  if (!step.failed()) record_clean(snapshot);
  co_return failure_at(table, step, name);
}

// The file that was being patched has gone from the base, or has become another. The local one is all that is left of
// it, so it becomes an ordinary file that the job has built on what the name held, and is set aside if the name is
// taken.
bool Flusher::keep_as_whole_file(const Snapshot& snapshot) {
  Transaction tx{context_.table};
  if (!tx.table().alive(snapshot.handle) || !tx[snapshot.handle.ref].update) return false;
  Local& local = tx.edit(snapshot.handle.ref);
  tx.release(std::exchange(local.update, {}));
  local.source.take_over();
  tx.edit(local.first_name).was_read = true;
  tx.edit(local.first_name).version.mtime =
      -1;  // whatever its status says, the base's file is not the one that was known
  tx.edit(local.first_name).state.fall_behind();
  view::mark_dirty(tx, snapshot.handle.ref, view::Change::data);
  return true;
}

Task<> Flusher::choose_precision(Snapshot& snapshot) {
  constexpr size_t kMostWarnings = 10;
  if (!snapshot.may_narrow || snapshot.local.kind != Kind::file ||
      (snapshot.has_writer && !snapshot.options.scratch_too))
    co_return {};
  NarrowedArray array{
      "it had to be on the base while the job could still read it, for lack of room or for a program that Sea cannot "
      "see into"};
  if (!snapshot.options.scratch_too)
    co_await context_.loop.call_locally("narrow", [&] {
      return array = NarrowedArray::of(snapshot.source.get(), snapshot.metadata.status.st_size), 0;
    });
  if (array.objection.empty()) {
    snapshot.narrowed = std::move(array);
    // First, so that wherever we die nothing takes the base's file for the job's.
    if (Transaction tx{context_.table}; context_.table.alive(snapshot.handle))
      tx.edit(snapshot.handle.ref).flushes.begin_lossy_flush();
  } else if (kept_wide_.insert(snapshot.handle.serial).second) {
    ++context_.table.header().report.savings.files_not_narrowed;
    (kept_wide_.size() <= kMostWarnings ? log::warn
                                        : log::debug)(printable(path_of(context_.table, snapshot.handle)) +
                                                      " is flushed unchanged, and not as float16: " + array.objection);
  }
  co_return {};
}

void Flusher::count_published(const Snapshot& snapshot) {
  view::Report& report = context_.table.header().report;
  view::Savings& savings = report.savings;
  const struct stat& status = snapshot.metadata.status;
  const int64_t size =
      snapshot.narrowed ? snapshot.narrowed->size() : std::min<int64_t>(status.st_size, status.st_blocks * 512);
  if (!snapshot.local.flushes.ever_flushed()) ++report.files_flushed;
  report.bytes_flushed += size;
  (snapshot.narrowed ? savings.bytes_by_narrowing : savings.bytes_in_holes) += status.st_size - size;
  if (snapshot.local.flushes.is_lossy() && !snapshot.narrowed)
    savings.bytes_by_narrowing = std::max<int64_t>(savings.bytes_by_narrowing - status.st_size / 2, 0);
  if (snapshot.narrowed.has_value() != snapshot.local.flushes.is_lossy())
    savings.files_narrowed += snapshot.narrowed ? 1 : -1;
  if (snapshot.narrowed && snapshot.narrowed->largest_error > std::bit_cast<double>(savings.largest_error.load()))
    savings.largest_error = std::bit_cast<int64_t>(snapshot.narrowed->largest_error);
}

void Flusher::record_clean(Snapshot& snapshot) {
  view::Table& table = context_.table;
  checkpoints_.erase(snapshot.handle.serial);
  if (!snapshot.may_grow) extendable_.erase(snapshot.handle.serial);
  // Nothing tells when the job has finished with a closed file.
  constexpr size_t kMostClosed = 4096;
  if (snapshot.may_grow && !snapshot.has_writer && ++closed_extendable_ % kMostClosed == 0)
    std::erase_if(extendable_, [](const auto& each) { return !each.second.was_open; });
  std::vector<uint32_t> sent;
  for (const Snapshot::Target& target : snapshot.targets) sent.push_back(target.entry.ref.cell);
  std::ranges::sort(sent);
  Transaction tx{table};
  if (!table.alive(snapshot.handle)) return;
  for (const Ref<Entry> name : names_of(table, snapshot.handle.ref)) {
    if (!std::ranges::binary_search(sent, name.cell)) tx.edit(name).state.fall_behind();
    tx.commit();
  }
  Local& local = tx.edit(snapshot.handle.ref);
  if (snapshot.sent && !snapshot.narrowed) local.flushes.end_exact_flush();
  if (snapshot.prints && snapshot.may_grow)
    extendable_[snapshot.handle.serial] = {view::Version::of(snapshot.on_base), std::move(*snapshot.prints),
                                           snapshot.has_writer};
  if (local.content.changes() == snapshot.local.content.changes() && !snapshot.has_writer) {
    local.content.become_clean(snapshot.local.content);
    local.mapping.lose_writers();
  } else {
    local.content.checkpoint(snapshot.local.content, snapshot.taken_at);
    if (snapshot.settled) checkpoints_[snapshot.handle.serial] = Signature::of(snapshot);
  }
  view::post_event(tx, snapshot.handle.ref);
}

}  // namespace sea::mover
