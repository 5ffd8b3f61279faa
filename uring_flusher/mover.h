// A run's mover: flushes in the background, answers the job's requests, and finishes the run.
// Whoever makes one must have become the table's mover (view/clients.h), on the same thread.
#pragma once

#include <functional>
#include <set>

#include "uring_flusher/pack/unpacker.h"
#include "uring_flusher/prefetch/read_ahead.h"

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
  Mover(view::Table& table, std::unique_ptr<Engine> engine, Role role,
        Nanoseconds retry_timeout = kDefaultRetryTimeout);
  ~Mover();

  // Nothing happens but while someone runs the loop.
  Loop& loop() { return loop_; }
  // The job is about to be killed: saves each file as soon as it is closed, deferred ones too, with no cap on its
  // speed.
  void drain();
  // Notices a budget that has shrunk or a tier that has been wiped, even while the job is quiet.
  void look_after_tiers();
  // Their files may be incomplete: they are saved, but nothing on the base is removed or replaced.
  void distrust_tiers();
  // For finish() to wait on too: `find` names a file on the base that a leftover process is writing, if any.
  void watch_writers_in_place(std::function<std::string()> find) { written_in_place_ = std::move(find); }
  // Waits for writers, discards scratch, and brings the base level for good.
  Task<Outcome> finish();

  [[nodiscard]] bool idle() const { return serving_ == 0 && crew_.migrator.idle(); }
  [[nodiscard]] uint64_t requests_served() const { return served_; }
  [[nodiscard]] bool compromised() const { return context_.compromised; }

  [[nodiscard]] const std::set<std::string>& unintercepted() const { return unintercepted_; }
  [[nodiscard]] const Inputs& inputs() const { return crew_.scheduler.inputs(); }
  [[nodiscard]] const Barrier::Progress& progress() const { return barrier_.progress(); }
  [[nodiscard]] uint64_t bytes_copied() const { return crew_.copier.bytes_copied(); }
  // A file that finish() is waiting for the job to close, if any.
  [[nodiscard]] const std::string& waiting_for() const { return waiting_for_; }

 private:
  struct Request {
    size_t slot;
    uint32_t ticket;
    view::RequestType type;
    Handle<Entry> subject;
    int64_t amount;
    std::string note;
  };

  Task<> hear_doorbell();
  Task<> keep_up();
  Task<> pack_now();
  Task<> work_off_queue();
  Task<IoError> perform(const Work& work);
  void take_requests();
  Task<> serve(Request request);
  Task<IoError> handle(const Request& request);
  void admit_container(pid_t engine, pid_t process);
  Task<IoError> flush_among_nodes(Goal goal);
  Task<IoError> flush_for_kernel(Handle<Entry> entry);
  Task<IoError> flush_libraries();
  Task<IoError> stop_caching(view::RequestType why);
  Task<IoError> retry_flush(Nanoseconds retry_timeout, FunctionRef<Task<IoError>()> attempt);
  Task<std::vector<std::string>> wait_for_writers();
  void set_phase(view::Phase phase);
  void note_error(const IoError& error);

  Loop loop_;
  Context context_;
  Crew crew_;
  Barrier barrier_;
  Fetcher fetcher_;
  ReadAhead read_ahead_;
  SpaceManager space_;
  Unpacker unpacker_;
  Alarm alarm_;
  Role role_;
  Nanoseconds retry_timeout_;

  std::deque<Work> queue_;
  size_t workers_ = 0;
  size_t serving_ = 0;
  uint64_t served_ = 0;
  bool packing_now_ = false;
  bool flushing_ = false;  // in the background
  std::set<std::string> unintercepted_;
  int engines_outside_ =
      0;  // container engines that were passed through for, and whose containers have not been entered
  std::set<int> errors_shown_;
  std::string waiting_for_;
  std::function<std::string()> written_in_place_ = [] { return std::string{}; };
};

}  // namespace sea::mover
