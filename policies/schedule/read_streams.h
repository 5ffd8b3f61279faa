// Notices a job that reads through a directory, and decides which files it will probably open next.
//
// Guesses are paid for. They start with a small allowance of files and of bytes, and only the job's own reading adds
// to it, so what is fetched in vain is bounded by a multiple of what the job reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "support/function_ref.h"

namespace sea::schedule {

// A directory with more names than this is not read ahead.
inline constexpr size_t kLargestDirectory = 50'000;

// Numbered files such as "IM.0001" and "IM.0002" are of one kind, so a number is no suffix.
inline std::string_view suffix_of(std::string_view name) {
  const std::string_view suffix = name.substr(std::min(name.rfind('.'), name.size()));
  return suffix.find_first_not_of(".0123456789") == std::string_view::npos ? "" : suffix;
}

// An `Id` stands for a file or a directory. A listing has items with a `name` and an `entry`, in order of name.
template <class Id>
class ReadStreams {
 public:
  // The files of one kind in one directory.
  struct Stream {
    Id directory;
    std::string suffix;
    std::string last_name;
    uint32_t reads = 0;
    bool started = false;
    std::deque<Id> pending;
  };
  using StreamPointer = std::shared_ptr<Stream>;
  struct Advice {
    StreamPointer stream;
    bool start;     // list the stream's directory, for fill()
    bool moved_on;  // list the directory above it, for next_directories()
  };

  // The job has opened a file for the first time. `bytes_read` is all that it has read so far, and `is_sibling` says
  // whether a directory has the same parent as this one.
  Advice note_read(Id directory, std::string_view name, bool was_fetched, uint64_t bytes_read,
                   FunctionRef<bool(Id)> is_sibling) {
    const auto credit = static_cast<int64_t>(std::min(bytes_read - bytes_read_, kLargestCredit)) + kCreditPerFile;
    bytes_read_ = bytes_read;
    bytes_allowed_ = std::min(bytes_allowed_ + 2 * credit, kMostBytesAllowed);
    files_allowed_ = std::min(files_allowed_ + (was_fetched ? 3 : 1), kMostFilesAllowed);

    const StreamPointer stream = stream_for(directory, suffix_of(name));
    stream->last_name = name;
    bring_forward(stream);
    const bool moved_on = ++stream->reads == 1 && std::ranges::any_of(streams_, [&](const StreamPointer& other) {
      return other->reads > kReadsToStart && other->suffix == stream->suffix && is_sibling(other->directory);
    });
    return {stream, moved_on || stream->reads == kReadsToStart, moved_on};
  }

  // Queues the stream's files: first those after the one that the job read last, and then the rest.
  static void fill(Stream& stream, const auto& listing, const auto& is_cacheable_file) {
    for (const bool is_ahead : {true, false}) {
      for (const auto& item : listing) {
        if ((item.name > stream.last_name) == is_ahead && suffix_of(item.name) == stream.suffix &&
            is_cacheable_file(item))
          stream.pending.push_back(item.entry);
      }
    }
  }

  // The streams to start, nearest first: this one, whose directory is called `name`, and those that follow it.
  std::vector<StreamPointer> next_directories(const StreamPointer& stream, std::string_view name, const auto& listing,
                                              const auto& is_directory) {
    std::vector<StreamPointer> ahead{stream};
    for (const auto& item : listing) {
      if (ahead.size() <= kDirectoriesAhead && item.name > name && is_directory(item))
        ahead.push_back(stream_for(item.entry, stream->suffix));
    }
    std::for_each(ahead.rbegin(), ahead.rend(), [&](const StreamPointer& each) { bring_forward(each); });
    return ahead;
  }

  // Offers queued files to `fetch` while the allowance of files lasts. One that it declines costs nothing.
  void spend(FunctionRef<bool(Id)> fetch) {
    for (const StreamPointer& stream : streams_) {
      for (; files_allowed_ > 0 && !stream->pending.empty(); stream->pending.pop_front())
        files_allowed_ -= fetch(stream->pending.front()) ? 1 : 0;
    }
  }
  // Whoever fetches a file takes its size from this, since only opening it shows the size.
  int64_t& bytes_allowed() { return bytes_allowed_; }

 private:
  static constexpr uint32_t kReadsToStart = 2;
  static constexpr size_t kMostStreams = 32;
  static constexpr size_t kDirectoriesAhead = 3;
  // Of what the job reads between two opens, this much at most is taken to be the first file.
  static constexpr uint64_t kLargestCredit = 64 << 20;
  // Reads smaller than this are not counted one by one.
  static constexpr int64_t kCreditPerFile = 64 << 10;
  // A job that changes its ways cannot spend all that it has saved.
  static constexpr int64_t kMostFilesAllowed = 256;
  static constexpr int64_t kMostBytesAllowed = 512 << 20;

  StreamPointer stream_for(Id directory, std::string_view suffix) {
    for (const StreamPointer& stream : streams_) {
      if (stream->directory == directory && stream->suffix == suffix) return stream;
    }
    if (streams_.size() >= kMostStreams) streams_.pop_back();
    return streams_.emplace_front(std::make_shared<Stream>(Stream{directory, std::string{suffix}}));
  }
  void bring_forward(const StreamPointer& stream) {
    streams_.remove(stream);
    streams_.push_front(stream);
  }

  std::list<StreamPointer> streams_;  // the most recently read first
  int64_t files_allowed_ = 24;
  int64_t bytes_allowed_ = 8 << 20;
  uint64_t bytes_read_ = 0;
};

}  // namespace sea::schedule
