// The side of the preload collector that runs in `sea trace`: it makes the channel and reads the job's messages.
#include "trace/collect/collector.h"

#include <sys/random.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "launch/job.h"
#include "launch/node.h"
#include "support/error.h"
#include "support/path.h"
#include "trace/collect/preload/loading.h"
#include "trace/collect/preload/open_files.h"
#include "trace/collect/preload/processes.h"

namespace sea::trace {
namespace preload {
namespace {

constexpr Nanoseconds kSurveyEvery = 200 * kMillisecond;

std::string library_in(const std::string& directory) {
  std::string library = quickest_build_of(directory + "/libsea-trace.so");
  if (access(library.c_str(), R_OK) != 0)
    throw Refusal{IoError{errno, "read", library}.message() + "; install Sea again"};
  if (library.find_first_of(" :") != std::string::npos)
    throw Refusal{"LD_PRELOAD cannot name " + printable(library) + "; move Sea to a path with no space or colon in it"};
  return library;
}

// System V memory needs no descriptor and no path, and Linux lets a process attach a segment that is marked for
// removal. So it is marked at once, and goes with its last user however that one ends.
class Segment {
 public:
  Segment() : id_{shmget(IPC_PRIVATE, sizeof(Channel), SHM_NORESERVE | 0600)} {
    void* address = id_ >= 0 ? shmat(id_, nullptr, 0) : nullptr;
    const int error = errno;
    if (id_ >= 0) shmctl(id_, IPC_RMID, nullptr);
    if (id_ < 0 || reinterpret_cast<intptr_t>(address) == -1)
      throw Refusal{"cannot make shared memory for the trace: " + std::generic_category().message(error) +
                    "; check `ipcs -l` and `ulimit -v`"};
    channel_ = static_cast<Channel*>(address);
    channel_->newest = kNoRoom;
    channel_->read_at = sys::now();
    // It tells this channel from a later one with the same id, and need not be secret.
    if (getrandom(&channel_->token, sizeof channel_->token, GRND_NONBLOCK) < 0) channel_->token = sys::now();
  }
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() {
    channel_->over = true;
    shmdt(channel_);
  }

  [[nodiscard]] Channel& channel() const { return *channel_; }
  [[nodiscard]] std::string name() const {
    Text<40> name;
    (name.number(id_) << ":").number(channel_->token, 16);
    return name.c_str();
  }

 private:
  int id_;
  Channel* channel_ = nullptr;
};

class PreloadCollector final : public Collector {
 public:
  PreloadCollector(const std::string& directory, bool traps) : library_{library_in(directory)} {
    const std::string loader = directory + "/sea-trace-loader";
    library_.copy(channel_.library.data(), channel_.library.size() - 1);
    channel_.traps = traps && access(loader.c_str(), X_OK) == 0;
    loader.copy(channel_.loader.data(), channel_.loader.size() - 1);
    channel_.has_debugger = view::is_traced();
  }

  [[nodiscard]] const char* name() const override { return "preload"; }

  [[nodiscard]] bool is_in_kernel() const override { return false; }

  void follow(pid_t job) override { processes_.follow(job); }

  void follow_in_run(pid_t job, const std::vector<std::string>& command) override {
    channel_.is_in_run = true;
    processes_.follow(job);
    announce(job, "", as_arguments(command).data());
  }

  // The library comes first, to see calls before any other preload library answers them.
  [[nodiscard]] std::vector<std::string> variables() const override {
    std::string preloads = library_;
    const char* inherited = getenv("LD_PRELOAD");
    for (std::string_view rest = inherited != nullptr ? inherited : ""; !rest.empty();) {
      const std::string_view other = rest.substr(0, rest.find_first_of(": "));
      if (!other.empty() && last_component(other) != last_component(library_)) preloads.append(":").append(other);
      rest.remove_prefix(std::min(other.size() + 1, rest.size()));
    }
    return {"LD_PRELOAD=" + preloads, std::string{kTraceVariable} + "=" + segment_.name()};
  }

  int execute(const char* path, char* const* arguments) override {
    std::error_code ignored;
    announce(getpid(), std::filesystem::absolute(path, ignored), arguments);
    if (needs_loader(channel_, path)) view::load(channel_.loader.data(), {path, arguments, environ}, path);
    const int error = Collector::execute(path, arguments);
    send(getpid(), Message::exec_failed, {});
    return error;
  }

  void drain(Sink sink) override { read(sys::now() > surveyed_at_ + kSurveyEvery, sink); }

  void note_end(int wait_status) override { processes_.note_end_of_first(wait_status, {}); }

  void finish(Sink sink) override {
    channel_.over = true;
    read(true, sink);
    processes_.finish(sink);
  }

 private:
  // No traced parent announces the first program.
  void announce(pid_t job, const std::string& file, char* const* arguments) {
    std::string line;
    for (char* const* word = arguments; *word != nullptr; ++word) line.append(*word).push_back('\0');
    send(job, Message::executing, {file.substr(0, PATH_MAX), line.substr(0, PATH_MAX)});
  }

  void send(pid_t job, Message::Kind kind, const Texts& texts) {
    channel_.publish({.kind = kind, .time = sys::now(), .process = static_cast<uint32_t>(job)}, texts,
                     [&](uint32_t count) { return channel_.blocks().claim(count); });
  }

  // Deaths are noticed first and acted on last, so that all that the dead had to say has been read.
  void read(bool surveys, Sink sink) {
    processes_.watch_first();
    if (surveys) {
      processes_.survey();
      surveyed_at_ = sys::now();
    }
    read_messages(sink);
    processes_.bury(sink);
    if (const uint64_t lost = channel_.lost.exchange(0)) sink(Lost{lost});
  }

  // A job with a wild pointer may have written anything here.
  void read_messages(Sink sink) {
    constexpr uint32_t kMessagesPerSignOfLife = 16;
    channel_.read_at = sys::now();
    batch_.clear();
    for (uint32_t place = channel_.newest.exchange(kNoRoom); place != kNoRoom; place = batch_.back().second.previous) {
      Message message{};
      if (place < kCapacity) std::memcpy(&message, channel_.block(place), sizeof message);
      if (place >= kCapacity || place % kGroupSize + blocks_for(message) > kGroupSize || batch_.size() == kCapacity) {
        ++channel_.lost;
        break;
      }
      batch_.emplace_back(place, message);
    }
    for (size_t left = batch_.size(); left > 0; --left) {
      const auto& [place, message] = batch_[left - 1];
      const char* text = channel_.block(place) + sizeof message;
      const auto [first, second] = message.text_sizes;
      take(message, {{{text, first}, {text + first, second}}}, sink);
      channel_.blocks().give_back(place, blocks_for(message));
      if (left % kMessagesPerSignOfLife == 0) channel_.read_at = sys::now();
    }
    channel_.blocks().rewind();
    channel_.slots().rewind();
  }

  void take(const Message& message, const Texts& texts, Sink sink) {
    processes_.take(message, texts, sink);
    if (message.kind == Message::opened) files_.open(message, texts, sink);
    if (message.kind == Message::grew) files_.grow(message, sink);
    if (message.kind == Message::closed) files_.close(message.ticket, sink);
    if (message.kind == Message::path_call && message.call <= PathCall::symlink)
      sink(PathCall{message.time, message.duration, message.process, message.call, message.value, std::string{texts[0]},
                    std::string{texts[1]}});
  }

  std::string library_;
  Segment segment_;
  Channel& channel_ = segment_.channel();
  OpenFiles files_{channel_};
  Processes processes_{files_};
  std::vector<std::pair<uint32_t, Message>> batch_;  // the newest first
  Nanoseconds surveyed_at_ = sys::now();
};

}  // namespace
}  // namespace preload

std::unique_ptr<Collector> make_preload_collector(const std::string& directory, bool traps) {
  return std::make_unique<preload::PreloadCollector>(directory, traps);
}

}  // namespace sea::trace
