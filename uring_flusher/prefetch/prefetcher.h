// Follows what the job reads of the base's files, and tells the parts that fetch, keep and check copies of them.
#pragma once

#include <unordered_set>

#include "uring_flusher/prefetch/copy_keeper.h"
#include "uring_flusher/prefetch/inputs.h"
#include "uring_flusher/prefetch/mapping_reader.h"
#include "uring_flusher/prefetch/startup_replay.h"
#include "uring_flusher/prefetch/tree_follower.h"

namespace sea::mover {

class Prefetcher final : EventListener {
 public:
  // `guesses` is false for a mover that does only what the job asks.
  Prefetcher(Context& context, EventReader& events, Evictor& evictor, Copier& flushes, NodeCache* cache, bool guesses);

  // Acts on the events that have been read since the last call.
  void keep_up();

  // These answer the job's requests.
  Task<Failure> fetch_for_job(Handle<Entry> entry, bool is_library);
  Task<Failure> drop_for_lock(Handle<Entry> entry);

  [[nodiscard]] Fetcher& fetcher() { return fetcher_; }
  [[nodiscard]] CopyKeeper& keeper() { return keeper_; }
  [[nodiscard]] StartupReplay& startup() { return startup_; }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }

 private:
  void file_read(const view::Event& event) override { events_.push_back(event); }
  void note_first_read(Handle<Entry> entry, bool was_fetched);
  void note_input(const view::Event& event);

  Context& context_;
  Evictor& evictor_;
  bool guesses_;
  Fetcher fetcher_;
  CopyKeeper keeper_{context_, fetcher_, evictor_};
  Rechecker rechecker_{context_, evictor_};
  ReadAhead read_ahead_{context_, fetcher_, keeper_};
  TreeFollower trees_{context_, fetcher_, read_ahead_, rechecker_};
  MappingReader mappings_{context_, fetcher_};
  ImportFollower imports_{context_, fetcher_};
  StartupReplay startup_{context_, fetcher_, rechecker_, imports_};
  std::vector<view::Event> events_;
  std::unordered_set<uint32_t> counted_;
  Inputs inputs_;
};

}  // namespace sea::mover
