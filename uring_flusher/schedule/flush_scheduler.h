// Decides when each change goes to the base while the job runs. It does no I/O on the base itself.
//
// Ordering: something that the base has goes only after all that the job wrote earlier has arrived. So each
// dirty file is listed by the time of its oldest change, and a removal or a replacement is parked until
// no listed file is older than it.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "uring_flusher/common/holders.h"
#include "uring_flusher/prefetch/inputs.h"
#include "uring_flusher/schedule/plan.h"
#include "uring_flusher/schedule/timer_queue.h"

namespace sea::mover {

struct Work {
  enum class Type : uint8_t { make_directory, flush, checkpoint, evict, remove };
  Type type;
  bool deferred = false;
  bool destroys = false;
  uint32_t directory = 0;
  Handle<Local> local;
  Handle<Entry> entry;
  Nanoseconds destroyed_at = 0;  // in the view

  [[nodiscard]] uint32_t serial() const { return local ? local.serial : entry.serial; }
};

class FlushScheduler {
 public:
  FlushScheduler(Context& context, WriterProbe& writers) : context_{context}, writers_{writers} {}

  // Reads what the job has done since the last call. False if that was nothing.
  bool read_events();
  void read_everything();
  // From now on nothing waits: the job is about to be killed, or has ended.
  void drain();

  // Whatever is due. Each stays busy until done() is called for it.
  std::vector<Work> take_due(bool link_is_idle);
  void done(const Work& work, bool failed);
  [[nodiscard]] Nanoseconds next_due() const { return timers_.empty() ? kNever : timers_.first().time; }

  // Dirty files and tombstones that `wanted` accepts, given their first name, as a batch.
  Batch select(bool scratch_too, bool with_tombstones, FunctionRef<bool(Ref<Entry>)> wanted);
  // The closed, dirty files of a tier that are best sent to the base to free this many bytes.
  Batch select_to_spill(size_t tier, int64_t bytes);
  // Clean files of a tier, oldest first, that would free this many bytes. Those not evicted are to be put back.
  std::vector<Handle<Local>> take_clean(size_t tier, int64_t bytes);
  void put_back_clean(size_t tier, const std::vector<Handle<Local>>& locals);
  // The job's first opens of the base's files and of their copies, since the last call.
  std::vector<view::Event> take_reads() { return std::exchange(reads_, {}); }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  // Lets a copy be evicted, as a clean file would be.
  void remember_cache_file(Handle<Local> copy);
  // Names that the job has written in place on the base since the last call.
  std::vector<Handle<Entry>> take_written_in_place();
  // Dirty files that some process still has open to write.
  std::vector<Handle<Local>> files_being_written();

 private:
  // The lists of dirty files, in the order in which they are spilled.
  enum List : uint8_t { timely, replacing, deferred, scratch, narrowed, unlisted };
  // What a parked item waits for.
  enum Wait : uint8_t { to_replace, to_remove, to_remove_own, not_parked };

  // There is one for each dirty file, so it does not repeat the serial that it is kept under.
  struct Item {
    Nanoseconds due = kNever;  // or, while it is parked, when the job made the change
    Nanoseconds since = 0;
    uint32_t cell = 0;
    List list = unlisted;
    Wait wait = not_parked;
    uint8_t failures = 0;
    bool is_tombstone : 1 = false;
    bool busy : 1 = false;
    bool measured : 1 = false;  // since it was last open to write

    // One of the two is null.
    [[nodiscard]] Handle<Local> local(uint32_t serial) const {
      return is_tombstone ? Handle<Local>{} : Handle<Local>{{cell}, serial};
    }
    [[nodiscard]] Handle<Entry> entry(uint32_t serial) const {
      return is_tombstone ? Handle<Entry>{{cell}, serial} : Handle<Entry>{};
    }
  };
  struct Probe {
    bool has_writer = false;
    Nanoseconds quiet_for = kNever;
    bool has_been_read = false;
  };

  bool read_events(Transaction& tx);
  void review(Transaction& tx, Handle<Local> local);
  void review(Transaction& tx, Handle<Entry> entry);
  void note_input(const view::Event& post_event);
  void review_below(Transaction& tx, Handle<Entry> top);
  void schedule(Item& item, uint32_t serial, Nanoseconds due, Wait wait = not_parked);
  void enlist(Item& item, uint32_t serial, List list, Nanoseconds since);
  void forget(uint32_t serial);
  void remember_clean(Transaction& tx, Handle<Local> local);
  [[nodiscard]] Nanoseconds delay_for(const Local& local, const FlushStatus& flush_status) const;
  [[nodiscard]] Nanoseconds cleared_until(Wait wait) const;
  Probe probe(Transaction& tx, Handle<Local> local);
  std::optional<Work> consider_file(Transaction& tx, Item& item, Handle<Local> handle, bool link_is_idle);
  std::optional<Work> consider_tombstone(Transaction& tx, Item& item, Handle<Entry> handle);

  Context& context_;
  WriterProbe& writers_;
  std::unordered_map<uint32_t, Item> items_;
  TimerQueue timers_;
  std::array<TimerQueue, unlisted> dirty_;
  std::array<TimerQueue, not_parked> parked_;
  std::array<std::deque<Handle<Local>>, view::kMaxTiers> clean_;
  std::unordered_map<uint32_t, Handle<Entry>> written_in_place_;
  std::vector<view::Event> reads_;
  Inputs inputs_;
  // A dirty file that a removal was waiting for has been deleted, and what it held may be in any file
  // written up to this time.
  Nanoseconds removals_floor_ = 0;
  Nanoseconds latest_removal_ = 0;
  bool draining_ = false;
};

}  // namespace sea::mover
