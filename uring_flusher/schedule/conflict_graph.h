// The changes that are to be made to the base, and which of them goes next. It does no I/O.
//
// Two changes conflict if one makes or removes the directory that the other is in, or if ChangeOrder puts one first. A
// file or a name has only one pending change. Changes that conflict go in order and all others side by side, so the
// outcome is that of making them one at a time.
#pragma once

#include <set>
#include <unordered_map>

#include "uring_flusher/schedule/change_order.h"
#include "uring_flusher/schedule/change_queue.h"

namespace sea::mover {

class ConflictGraph {
 public:
  // A directory's change must be added before any that makes something in it, and all removals before any is taken.
  // `is_ordered`: whether a removal or a replacement may have to wait for it. Otherwise its `since` is dropped.
  void add(Change change, bool is_ordered = false);

  // One that may start now. Each directory has an equal share of what is under way, since the kernel makes the changes
  // to one directory one at a time. Among equals the one with the most left goes first, since it would end last.
  std::optional<Change> take();
  // Nothing that must follow one that has failed is ever taken.
  void done(const Change& change, bool succeeded = true);
  [[nodiscard]] size_t ready() const { return ready_; }

  // Takes out the changes of this kind whose predecessors have all been done. Once those are durable, admit() each.
  std::vector<Change> take_cleared(schedule::Destruction kind, Nanoseconds floor);
  void admit(const Change& change);
  // Those that wait for something which has not been done.
  [[nodiscard]] std::vector<Change> held_back() const;

  // For a file that has been taken: how many are left to do in its directory, and how many in all.
  [[nodiscard]] std::pair<size_t, size_t> crowd_of(const Change& file) const;
  // For a directory that has been taken: the files that had best arrive together with it, if any.
  [[nodiscard]] std::vector<Change> companions_of(const Change& directory) const;

 private:
  // The changes in one directory that are free to start. Its large files have a lane of their own.
  struct Lane {
    ChangeQueue changes;
    size_t under_way = 0;
    int64_t cost = 0;  // in round trips
  };
  using Turn = std::tuple<bool, size_t, int64_t, uint64_t>;
  struct NewDirectory {
    ChangeQueue waiting;
    size_t subdirectories = 0;
  };
  struct Removal {
    std::optional<Change> admitted;
    size_t waits_for = 0;  // removals in it
  };

  void deal(const Change& change);
  template <class Edit>
  void edit_lane(uint64_t key, Edit edit);

  std::unordered_map<uint64_t, Lane> lanes_;
  std::set<Turn> turns_;
  size_t ready_ = 0;
  size_t files_ = 0;  // that are not yet done
  std::unordered_map<uint32_t, NewDirectory> new_directories_;
  std::unordered_map<uint32_t, Removal> emptying_;
  ChangeOrder order_;
  std::unordered_map<uint32_t, Change> parked_;
};

}  // namespace sea::mover
