// What this node can say of an input without asking another. Each request has the file's whole path as its data.
#pragma once

#include <map>
#include <memory>

#include "peers/protocol/message.h"
#include "peers/reading_progress.h"
#include "support/fd.h"
#include "table/table.h"
#include "uring_flusher/io/keyed_semaphore.h"

namespace sea::peers {

int64_t size_of_part(const Message& request);
inline bool has_several_parts(const Message& request) { return request.status.size > static_cast<int64_t>(kMostData); }
// The same only for requests that name one path and one version.
std::string version_of(const Message& request);

class OwnInputs {
 public:
  OwnInputs(view::Table& table, mover::Loop& loop) : table_{table}, loop_{loop} {}

  // Whether a tier has a copy of the version that the request names.
  [[nodiscard]] bool has(const Message& request) const { return static_cast<bool>(find_cached(request).file); }
  // Whether the mover is fetching some version.
  [[nodiscard]] bool is_coming(const Message& request) const { return find_cached(request).is_coming; }
  // Whether this node looks like reading the file from its start to its end, as far as the request's offset shows. Its
  // job may only just have opened the file, or be busy with what it has read, so this takes a while to say no.
  Task<bool> is_read_through(Message request);
  // The part at the request's offset, from a tier or else the base. Outcome::refused if that version cannot be had.
  Task<Message> read(Message request);

 private:
  struct Cached {
    view::Handle<view::Local> file;
    uint8_t tier = 0;
    bool is_coming = false;
    bool is_being_copied = false;  // and no longer only asked about
  };

  [[nodiscard]] Cached find_cached(const Message& request) const;
  [[nodiscard]] Message read_cached(const Message& request) const;
  Task<std::shared_ptr<Fd>> open_on_base(Message request);
  Task<> keep_open(std::string version);
  Task<int64_t> paged_in(Message request, int64_t most);

  view::Table& table_;
  mover::Loop& loop_;
  Nanoseconds started_at_ = sys::file_time();
  mover::KeyedSemaphore opening_{loop_};
  std::map<std::string, std::pair<std::shared_ptr<Fd>, Nanoseconds>> open_;  // with the time of their last use
  std::map<std::string, ReadingProgress> progress_;
  WaitingBudget waiting_;
};

}  // namespace sea::peers
