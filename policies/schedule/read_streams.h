// Notices a job that reads through a directory, and decides which files it will probably open next.
//
// Guesses are paid for. They start with a small allowance of files and of bytes, and only the job's own reading adds
// to it, so what is fetched in vain is bounded by a multiple of what the job reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "support/function_ref.h"
#include "support/path.h"

namespace sea::schedule {

// A directory with more names than this is listed only for a job that has read many of them.
inline constexpr size_t kLargeDirectory = 50'000;

// An `Id` stands for a file or a directory. A listing has items with a `name` and an `entry`, in order of name.
template <class Id, class Less = std::less<Id>>
class ReadStreams {
 public:
  // The files of one kind in one directory.
  struct Stream {
    Id directory;
    std::string suffix;
    std::string last_name;
    size_t reads = 0;
    size_t files = 0;
    size_t filled_after = 0;  // this many reads
    bool started = false;
    bool is_in_order = true;
    std::set<std::string, std::less<>> unread;  // in a small directory
    std::deque<Id> pending;
  };
  using StreamPointer = std::shared_ptr<Stream>;

  // The job has opened a file that it has not read before, or not since its copy was evicted.
  struct Read {
    Id directory;
    Id above;  // the directory's parent
    std::string_view name;
    bool was_fetched;
    bool was_listed;  // the directory, by the job
  };

  struct Advice {
    StreamPointer stream;
    bool start;     // list the stream's directory, for fill()
    bool moved_on;  // list the directory above it, for next_directories()
  };

  // `bytes_read` is all that the job has read so far.
  Advice note_read(const Read& read, uint64_t bytes_read) {
    const StreamPointer stream = stream_for(read.directory, suffix_of(read.name));
    const StreamPointer previous = std::exchange(last_, stream);
    const bool is_sibling =
        previous && previous != stream && previous->suffix == stream->suffix && last_above_ == read.above;
    last_above_ = read.above;
    const bool is_backwards = read.name < stream->last_name;
    stream->is_in_order &= !is_backwards;
    scattered_reads_ +=
        read.was_listed && (is_backwards || (is_sibling && (stream->reads > 0 || previous->reads == 1))) ? 1 : 0;
    stream->last_name = read.name;
    if (const auto found = stream->unread.find(read.name); found != stream->unread.end()) stream->unread.erase(found);
    const bool is_first = ++stream->reads == 1;
    in_order_reads_ = is_backwards || is_sibling ? 0 : in_order_reads_ + 1;
    if (in_order_reads_ == kReadsThatShowShuffling) scattered_reads_ = 0;
    is_shuffled_ = read.was_listed && scattered_reads_ >= kReadsThatShowShuffling;
    earn(is_shuffled_ ? kFilesEarnedByShuffling : read.was_fetched ? 3 : 1, bytes_read);
    bring_forward(stream);

    const bool moved_on = is_first && is_sibling && previous->reads > kReadsToStart;
    if (is_sibling) skipped_ = previous->reads > kReadsToStart && previous->is_in_order ? previous : nullptr;
    if (skipped_ && skipped_->unread.contains(read.name)) skipped_ = nullptr;
    if (is_due_again(*stream, read.was_fetched)) stream->started = false;
    return {stream, !stream->started && (moved_on || is_shuffled_ || stream->reads >= kReadsToStart), moved_on};
  }

  // Whether the job's last read was part of a pass over a set in random order.
  [[nodiscard]] bool is_shuffled() const { return is_shuffled_; }

  // How large a directory may be for its stream to start.
  static size_t most_names(const Stream& stream) {
    return kLargeDirectory * (1 + stream.reads / kReadsThatShowShuffling);
  }

  // Queues the stream's files: first those after the one that the job read last, and then the rest. It leaves out the
  // names that the job passed over in the directory before.
  void fill(const StreamPointer& stream, const auto& listing, const auto& is_cacheable_file) {
    stream->filled_after = stream->reads;
    stream->files = 0;
    for (const bool is_ahead : {true, false}) {
      for (const auto& item : listing) {
        if ((item.name > stream->last_name) != is_ahead || suffix_of(item.name) != stream->suffix ||
            !is_cacheable_file(item))
          continue;
        ++stream->files;
        if (is_ahead && listing.size() <= kMostUnread) stream->unread.emplace(item.name);
        if (!skipped_ || skipped_ == stream || !skipped_->unread.contains(item.name))
          stream->pending.push_back(item.entry);
      }
    }
    if (!stream->pending.empty() && std::ranges::count(waiting_, stream) == 0)
      waiting_.insert(stream == last_ ? waiting_.begin() : waiting_.end(), stream);
  }

  // The streams to start, nearest first: this one, whose directory is called `name`, and those that follow it.
  std::vector<StreamPointer> next_directories(const StreamPointer& stream, std::string_view name, const auto& listing,
                                              const auto& is_directory) {
    std::vector<StreamPointer> ahead{stream};
    const size_t most = std::min(kDirectoriesAhead + moves_++, kMostDirectoriesAhead);
    for (const auto& item : listing) {
      if (ahead.size() <= most && item.name > name && is_directory(item))
        ahead.push_back(stream_for(item.entry, stream->suffix));
    }
    return ahead;
  }

  // Offers queued files to `fetch` while the allowance of files lasts. One that it declines costs nothing. A base looks
  // up the names of one directory in turn, so the streams take turns too.
  void spend(FunctionRef<bool(Id)> fetch) {
    while (files_allowed_ > 0 && !waiting_.empty()) {
      for (auto at = waiting_.begin(); files_allowed_ > 0 && at != waiting_.end();) {
        std::deque<Id>& pending = (*at)->pending;
        for (int taken = 0; taken < kFilesInATurn && files_allowed_ > 0 && !pending.empty(); pending.pop_front()) {
          if (fetch(pending.front())) ++taken, --files_allowed_;
        }
        at = pending.empty() ? waiting_.erase(at) : std::next(at);
      }
    }
  }

  // Whoever fetches a file takes its size from this, since only opening it shows the size.
  int64_t& bytes_allowed() { return bytes_allowed_; }

 private:
  static constexpr size_t kReadsToStart = 2;
  static constexpr size_t kMostStreams = 16'384;
  static constexpr size_t kMostUnread = 256;
  static constexpr size_t kDirectoriesAhead = 3;
  static constexpr size_t kMostDirectoriesAhead = 8;
  static constexpr int kFilesInATurn = 2;
  // A job that takes this many files out of order from what it has listed is reading all of a set, and not a sample.
  // No single guess is then likely to be the next file, so only a great many of them help.
  static constexpr size_t kReadsThatShowShuffling = 64;
  static constexpr int64_t kFilesEarnedByShuffling = 24;
  // Of what the job reads between two opens, this much at most is taken to be the first file.
  static constexpr uint64_t kLargestCredit = 1 << 30;
  // Reads smaller than this are not counted one by one.
  static constexpr int64_t kCreditPerFile = 64 << 10;
  // A job that changes its ways cannot spend all that it has saved.
  static constexpr int64_t kMostFilesAllowed = 256;
  static constexpr int64_t kMostBytesAllowed = int64_t{2} << 30;

  void earn(int64_t files, uint64_t bytes_read) {
    const auto credit =
        static_cast<int64_t>(std::min(bytes_read - std::exchange(bytes_read_, bytes_read), kLargestCredit)) +
        kCreditPerFile;
    bytes_allowed_ =
        std::min(bytes_allowed_ + (files == kFilesEarnedByShuffling ? files : 2) * credit, kMostBytesAllowed);
    files_allowed_ = std::min(files_allowed_ + files, kMostFilesAllowed);
  }

  // The job is on another pass over files that did not all fit, or has read enough for a larger directory to be listed.
  static bool is_due_again(const Stream& stream, bool was_fetched) {
    return stream.started && stream.pending.empty() && !was_fetched &&
           stream.reads >= stream.filled_after + (stream.files > 0 ? stream.files / 8 + kReadsToStart
                                                                   : stream.filled_after + kReadsThatShowShuffling);
  }

  StreamPointer stream_for(Id directory, std::string_view suffix) {
    if (streams_.size() >= kMostStreams && !streams_.contains(directory)) streams_.clear();
    std::vector<StreamPointer>& kinds = streams_[directory];
    const auto found =
        std::ranges::find(kinds, suffix, [](const StreamPointer& each) -> std::string_view { return each->suffix; });
    return found != kinds.end() ? *found
                                : kinds.emplace_back(std::make_shared<Stream>(Stream{directory, std::string{suffix}}));
  }

  void bring_forward(const StreamPointer& stream) {
    if (stream->pending.empty()) return;
    waiting_.remove(stream);
    waiting_.push_front(stream);
  }

  std::map<Id, std::vector<StreamPointer>, Less> streams_;
  std::list<StreamPointer> waiting_;  // those with queued files, the most recently read first
  StreamPointer last_;
  Id last_above_{};
  StreamPointer skipped_;  // in the directory that the job has just left
  size_t moves_ = 0;
  size_t scattered_reads_ = 0;
  size_t in_order_reads_ = 0;
  bool is_shuffled_ = false;
  int64_t files_allowed_ = 24;
  int64_t bytes_allowed_ = 8 << 20;
  uint64_t bytes_read_ = 0;
};

}  // namespace sea::schedule
