// Keeps ahead of a job that goes through a tree, as find, tar and rsync do, by acting on schedule::TreeWalk's advice.
#pragma once

#include "policies/schedule/tree_walk.h"
#include "uring_flusher/prefetch/read_ahead.h"
#include "uring_flusher/prefetch/rechecker.h"

namespace sea::mover {

class TreeFollower {
 public:
  using Step = schedule::TreeWalk::Step;

  TreeFollower(Context& context, const Fetcher& fetcher, ReadAhead& read_ahead, Rechecker& rechecker)
      : context_{context}, fetcher_{fetcher}, read_ahead_{read_ahead}, rechecker_{rechecker} {}

  // The job is listing this directory, or looking at or reading this file, for the first time.
  void note(Step step, Handle<Entry> entry);

 private:
  static constexpr int64_t kListingsAtOnce = 32;

  // What the job has done anywhere below a directory.
  struct Visits {
    uint64_t last_step = 0;
    size_t steps_in_a_row = 0;
    size_t names = 0;  // of the directory's own
    Handle<Entry> last;
    std::array<bool, schedule::TreeWalk::kSteps> was_taken{};
    int64_t most_names_tried = 0;
  };

  void earn_listings(int64_t names);
  [[nodiscard]] Handle<Entry> parent_of(Handle<Entry> entry) const;
  [[nodiscard]] bool is_listed(Handle<Entry> directory) const;
  [[nodiscard]] int64_t names_in(Handle<Entry> directory) const;
  std::vector<Handle<Entry>> missing_listings(Step step, Handle<Entry> entry);
  Task<> list_and_record(std::vector<Handle<Entry>> directories, Step step, Handle<Entry> entry);
  void record(Step step, Handle<Entry> entry);
  size_t learn(Handle<Entry> directory);
  void look_ahead_soon();
  Task<> look_ahead();
  bool guess(Step step, Handle<Entry> entry);
  Task<> list(Handle<Entry> directory, int64_t sharers);
  [[nodiscard]] bool needs_look(Handle<Entry> entry) const;
  Task<> make_looks();

  Context& context_;
  const Fetcher& fetcher_;
  ReadAhead& read_ahead_;
  Rechecker& rechecker_;
  DirectoryScanner scanner_{context_};
  schedule::TreeWalk walk_;
  // How many names it may yet be taught, or a job that jumps about in more than it can hold would keep the mover busy.
  int64_t may_learn_ = 0;
  std::unordered_map<uint32_t, Visits> visited_;  // by directory
  uint64_t steps_ = 0;
  int64_t may_list_ = 2048;  // names
  KeyedSemaphore listings_{context_.loop, kListingsAtOnce};
  bool has_news_ = false;
  bool is_looking_ahead_ = false;
  FetchQueue looks_;
  size_t lookers_ = 0;
};

}  // namespace sea::mover
