// Decides when each change goes to the base while the job runs. It does no I/O on the base itself.
//
// policies/schedule has the rules, and a ChangeOrder keeps their order.
#pragma once

#include <unordered_set>

#include "uring_flusher/common/event_reader.h"
#include "uring_flusher/common/writer_probe.h"
#include "uring_flusher/schedule/plan.h"

namespace sea::mover {

struct Work {
  enum class Type : uint8_t { make_directory, flush, checkpoint, evict, remove };
  Type type;
  Change change;
  bool destroys = false;
  Handle<Local> local;
  Handle<Entry> entry;
  Nanoseconds destroyed_at = 0;  // when the job gave up what this removes or replaces
  Nanoseconds sync_as_of = 0;    // what the job wrote straight to the base by then must be durable first

  [[nodiscard]] uint32_t serial() const { return local ? local.serial : entry.serial; }
  // A plain flush is all said by its change.
  [[nodiscard]] bool is_plain_flush() const { return type == Type::flush && !destroys && destroyed_at == 0; }
  static Work plain_flush(const Change& change) {
    return {.type = Type::flush, .change = change, .local = {{change.cell}, change.serial}};
  }
};

class FlushScheduler final : EventListener {
 public:
  FlushScheduler(Context& context, EventReader& events, WriterProbe& writers)
      : context_{context}, events_{events}, writers_{writers} {
    events.add(*this);
  }

  // From now on nothing waits: the job is about to be killed, or has ended.
  void drain();
  // As if the job had called fsync on each dirty file.
  void hurry();

  // Whatever is due. Each stays busy until done() is called for it.
  std::vector<Work> take_due(bool link_is_idle);
  void done(const Work& work, bool failed);
  [[nodiscard]] Nanoseconds next_due() const { return timers_.empty() ? kNever : Nanoseconds{timers_.first().time}; }

  // Whether the base has every file that may hold something of what the job gave up at this time. One that
  // became dirty at that very time is the file that replaced it.
  bool has_flushed_all_before(Nanoseconds given_up_at);
  // Whether something that the job replaced at this time may be replaced on the base.
  bool may_replace(Nanoseconds replaced_at) {
    return events_.read(), replaced_at < cleared_until(Destruction::replacement);
  }
  // When the job last deleted a file that a removal or a replacement was waiting for.
  Nanoseconds floor() { return events_.read(), context_.table.state().floor; }

  // Dirty files and tombstones that `wanted` accepts, given their first name, as a batch.
  Batch select(bool scratch_too, bool with_tombstones, FunctionRef<bool(Ref<Entry>)> wanted);
  // The closed, dirty files of a tier that are best sent to the base to free this many bytes.
  Batch select_to_spill(size_t tier, int64_t bytes);
  // Dirty files that some process still has open to write.
  std::vector<Handle<Local>> files_being_written();

 private:
  // The lists of dirty files: one for each schedule::Pending, and then those that the base has with less precision.
  enum List : uint8_t { timely, replacing, deferred, scratch, lossy, unlisted };

  // There is one for each dirty file and tombstone.
  struct Item {
    uint32_t serial = 0;
    uint32_t cell = 0;
    view::Unpadded<Nanoseconds> due = kNever;  // or, while it is parked, when the job made the change
    view::Unpadded<Nanoseconds> since;
    List list = unlisted;
    Destruction parked_as = Destruction::none;
    uint8_t failures = 0;
    bool is_tombstone : 1 = false;
    bool busy : 1 = false;
    bool measured : 1 = false;  // since it was last open to write

    [[nodiscard]] uint32_t key() const { return serial; }
    // One of the two is null.
    [[nodiscard]] Handle<Local> local() const { return is_tombstone ? Handle<Local>{} : Handle<Local>{{cell}, serial}; }
    [[nodiscard]] Handle<Entry> entry() const { return is_tombstone ? Handle<Entry>{{cell}, serial} : Handle<Entry>{}; }
  };
  // What a local file's own inode shows.
  struct Probe {
    uint32_t changes = 0;  // as the table counted them just before
    bool has_writer = false;
    bool is_growing_text = false;
    std::optional<struct stat> status;
  };

  void file_changed(Transaction& tx, Handle<Local> handle) override;
  void name_changed(Transaction& tx, Handle<Entry> handle) override;
  void events_lost() override;
  void caught_up(Transaction& tx) override;

  void schedule(Item& item, Nanoseconds due, Destruction parked_as = Destruction::none);
  void enlist(Item& item, List list, Nanoseconds since);
  TimerQueue& queue_of(List list);
  void forget(uint32_t serial);
  [[nodiscard]] schedule::TimingSettings timing() const;
  [[nodiscard]] Nanoseconds cleared_until(Destruction destruction) const;
  bool park_if_too_early(Item& item, Destruction destruction, Nanoseconds given_up_at);
  Probe probe(Handle<Local> local);
  void record(Transaction& tx, Item& item, Handle<Local> local, const Probe& seen);
  std::optional<Work> consider_file(Transaction& tx, Item& item, Handle<Local> handle, const Probe& seen,
                                    bool link_is_idle);
  std::optional<Work> consider_tombstone(Transaction& tx, Item& item, Handle<Entry> handle);

  Context& context_;
  EventReader& events_;
  WriterProbe& writers_;
  SortedRuns<Item> items_;
  TimerQueue timers_;
  ChangeOrder order_;
  TimerQueue lossy_;
  std::unordered_set<uint32_t> logs_;
  Nanoseconds latest_destruction_ = 0;

  bool draining_ = false;
};

}  // namespace sea::mover
