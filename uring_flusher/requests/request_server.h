// The mover's answers to what the job asks of it. view/clients.h has the job's side.
#pragma once

#include <set>

#include "uring_flusher/common/retrier.h"
#include "uring_flusher/pack/unpacker.h"
#include "uring_flusher/prefetch/prefetcher.h"
#include "uring_flusher/requests/watches.h"
#include "uring_flusher/schedule/barrier.h"

namespace sea::mover {

class RequestServer {
 public:
  // `alarm` is rung after each answer.
  RequestServer(Context& context, Barrier& barrier, FlushScheduler& scheduler, Directories& directories,
                Evictor& evictor, Migrator& migrator, SpaceManager& space, Prefetcher& prefetcher, Unpacker& unpacker,
                Retrier& retrier, Alarm& alarm, Nanoseconds retry_timeout)
      : context_{context},
        barrier_{barrier},
        scheduler_{scheduler},
        directories_{directories},
        evictor_{evictor},
        migrator_{migrator},
        space_{space},
        prefetcher_{prefetcher},
        unpacker_{unpacker},
        retrier_{retrier},
        alarm_{alarm},
        retry_timeout_{retry_timeout} {}

  void take_requests();

  // Gets a process, and the path by which its program was started.
  using Survey = std::function<Task<Failure>(pid_t, std::string)>;
  Survey survey;

  [[nodiscard]] bool is_idle() const { return serving_ == 0; }
  [[nodiscard]] uint64_t served() const { return served_; }
  // The programs that the run has passed through for.
  [[nodiscard]] const std::set<std::string>& unintercepted() const { return unintercepted_; }

 private:
  struct Taken : view::Request {
    size_t slot;
    uint32_t ticket;
    std::string note;
  };

  Task<> serve(Taken request);
  Task<Failure> handle(const Taken& request);
  void name_unintercepted(const std::string& program);
  void admit_container(const view::Request& request);
  Task<Failure> flush_among_nodes(Goal goal);
  Task<Failure> settle_updates();
  Task<Failure> flush_for_kernel(Handle<Entry> entry);
  Task<Failure> flush_libraries();
  Task<Failure> flush_in_order();
  Task<Failure> flush_directory(Handle<Entry> directory);
  Task<Failure> stop_caching(view::RequestType why);

  Context& context_;
  Barrier& barrier_;
  FlushScheduler& scheduler_;
  Directories& directories_;
  Evictor& evictor_;
  Migrator& migrator_;
  SpaceManager& space_;
  Prefetcher& prefetcher_;
  Unpacker& unpacker_;
  Retrier& retrier_;
  Alarm& alarm_;
  Nanoseconds retry_timeout_;
  Watches watches_{context_, barrier_, directories_, evictor_};
  size_t serving_ = 0;
  uint64_t served_ = 0;
  std::set<std::string> unintercepted_;
  int engines_outside_ =
      0;  // container engines that are passed through for, and whose containers have not been entered
};

}  // namespace sea::mover
