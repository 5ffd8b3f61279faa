// A run's mover: flushes in the background, answers the job's requests, and finishes the run.
// Whoever makes one must have become the table's mover (view/clients.h), on the same thread.
#pragma once

#include <functional>
#include <set>

#include "uring_flusher/prefetch/prefetcher.h"
#include "uring_flusher/requests/request_server.h"
#include "uring_flusher/schedule/background_flusher.h"

namespace sea::mover {

// Just under a minute, counted from the last success.
inline constexpr Nanoseconds kDefaultRetryTimeout = 50 * kSecond;

enum class Role : uint8_t {
  supervisor,
  standby,  // stands in for a dead supervisor, and does only what the job asks
  recovery,
};

struct Outcome {
  IoError error;
  std::vector<std::string> still_open;  // recovery does not wait for writers
  [[nodiscard]] bool complete() const { return !error && still_open.empty(); }
};

class Mover {
 public:
  Mover(view::Table& table, std::unique_ptr<Engine> engine, Role role, Nanoseconds retry_timeout = kDefaultRetryTimeout,
        NodeCache* cache = nullptr);
  ~Mover();

  // Nothing happens but while someone runs the loop.
  Loop& loop() { return loop_; }
  // The job is about to be killed: flushes each file as soon as it is closed, deferred ones too, with no cap on its
  // speed.
  void drain();
  // Notices a budget that has shrunk or a tier that has been wiped, even while the job is quiet.
  void look_after_tiers();

  // Lets a test have staging directories without many files.
  void stage_from(size_t files) { context_.fewest_to_stage = files; }

  // For finish() to wait on too: `find` names a file on the base that a leftover process is writing, if any.
  void watch_writers_in_place(std::function<std::string()> find) { written_in_place_ = std::move(find); }
  // Has `survey` answer for each new program of the job's: see view/software.h.
  void survey_programs(RequestServer::Survey survey) { requests_.survey = std::move(survey); }

  // Waits for writers, discards scratch, and brings the base level for good.
  Task<Outcome> finish();

  [[nodiscard]] bool idle() const { return requests_.is_idle() && moved_.empty(); }
  [[nodiscard]] uint64_t requests_served() const { return requests_.served(); }
  [[nodiscard]] bool compromised() const { return context_.integrity().is_suspect(); }

  [[nodiscard]] const std::set<std::string>& unintercepted() const { return requests_.unintercepted(); }
  [[nodiscard]] Prefetcher& prefetcher() { return prefetcher_; }
  [[nodiscard]] const Barrier::Progress& progress() const { return barrier_.progress(); }
  [[nodiscard]] uint64_t bytes_copied() const { return copier_.bytes_copied(); }
  // A file that finish() is waiting for the job to close, if any.
  [[nodiscard]] const std::string& waiting_for() const { return waiting_for_; }

 private:
  Task<> hear_doorbell();
  Task<> keep_up();
  Task<std::vector<std::string>> wait_for_writers();
  Task<std::optional<Failure>> flush_closed(size_t tier, int64_t bytes);
  bool end_if_level();

  Role role_;
  Nanoseconds retry_timeout_;
  NodeCache* cache_;
  // Each part is given those before it that it needs.
  Loop loop_;
  Context context_;
  Alarm alarm_{loop_};
  EventReader events_{context_.table};
  WriterProbe writers_{context_.table};
  Retrier retrier_{context_};
  Copier copier_{loop_};
  Directories directories_{context_};
  Temporaries temporaries_{context_, directories_};
  Flusher flusher_{context_, directories_, temporaries_, copier_, writers_};
  Remover remover_{context_, directories_, temporaries_};
  InPlaceFiles in_place_{context_, directories_, events_};
  MovedFiles moved_{context_, directories_};
  Migrator migrator_{context_, directories_, temporaries_, copier_, flusher_, moved_};
  Evictor evictor_{context_, events_, migrator_};
  Prefetcher prefetcher_{context_, events_, evictor_, copier_, cache_, role_ == Role::supervisor};
  FlushScheduler scheduler_{context_, events_, writers_};
  Packer packer_{context_, directories_, temporaries_, [this] { return scheduler_.files_being_written(); }};
  Barrier barrier_{context_, scheduler_, directories_, temporaries_, flusher_,
                   remover_, in_place_,  packer_,      evictor_,     copier_};
  SpaceManager space_{context_,
                      evictor_,
                      migrator_,
                      {.flush_closed = std::bind_front(&Mover::flush_closed, this),
                       .flush_earlier = std::bind_front(&Barrier::flush_earlier, &barrier_),
                       .flush_in_order = std::bind_front(&Barrier::flush_in_order, &barrier_),
                       .evict_unused = std::bind_front(&FetchRoom::give_back, &prefetcher_.fetcher().room())}};
  Unpacker unpacker_{context_, space_};
  BackgroundFlusher background_{context_, scheduler_, barrier_, flusher_, remover_, evictor_, retrier_, alarm_};
  RequestServer requests_{context_, barrier_,    scheduler_, directories_, evictor_, migrator_,
                          space_,   prefetcher_, unpacker_,  retrier_,     alarm_,   retry_timeout_};

  bool has_evicted_after_loss_ = false;
  std::string waiting_for_;
  std::function<std::string()> written_in_place_ = [] { return std::string{}; };
};

}  // namespace sea::mover
