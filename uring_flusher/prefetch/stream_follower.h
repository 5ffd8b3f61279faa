// Reads ahead of a job that goes through a large file on the base. It fills only the page cache, so what the job reads
// is as right as without it. The page cache also shows how far the job has come, whether it reads or maps the file.
#pragma once

#include <set>

#include "uring_flusher/common/lookups.h"

namespace sea::mover {

class StreamFollower {
 public:
  explicit StreamFollower(Context& context) : context_{context} {}

  // The job is opening this file on the base.
  void note_opened(Handle<Entry> entry, int64_t size);

 private:
  Task<> start();
  Task<> follow(Handle<Entry> entry);
  [[nodiscard]] bool is_stopped() const;

  Context& context_;
  Handle<Entry> latest_;
  bool is_starting_ = false;
  std::set<uint32_t> followed_;  // the entries' serials
};

}  // namespace sea::mover
