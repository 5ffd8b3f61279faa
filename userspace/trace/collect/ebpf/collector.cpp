// The unprivileged side of the eBPF collector: it starts sea-collector and reads its records.
#include "trace/collect/collector.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "bpf/shared.h"
#include "support/error.h"
#include "support/fd.h"
#include "support/log.h"
#include "trace/collect/ebpf/decoding.h"

namespace sea::trace {
namespace {

constexpr size_t kReadAtOnce = 256 << 10;
// So that a job which never pauses cannot keep the session from its signals.
constexpr int kMostReadsInDrain = 16;

std::string how_to_get_the_right(const std::string& program) {
  std::string text =
      "tracing with eBPF needs root, or CAP_BPF and CAP_PERFMON, which an administrator can give with: "
      "setcap cap_bpf,cap_perfmon=ep " +
      shell_word(program);
  if (struct statvfs mount{}; statvfs(program.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0)
    return text + " (after installing Sea on a file system that is not mounted nosuid)";
  if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
    return text + " (but not inside this container or sandbox, which sets no_new_privs)";
  return text;
}

class EbpfCollector final : public Collector {
 public:
  explicit EbpfCollector(std::string program) : program_{std::move(program)} {}
  // Does not wait for sea-collector: the kernel takes its time to detach programs.
  ~EbpfCollector() override {
    if (helper_ > 0) waitpid(helper_, nullptr, WNOHANG);
  }

  void start() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refuse_to_start(errno);
    socket_ = Fd{ends[0]};
    if (const int error = spawn(Fd{ends[1]})) refuse_to_start(error);
    await_readiness();
  }

  [[nodiscard]] const char* name() const override { return "ebpf"; }
  [[nodiscard]] int descriptor() const override { return socket_.get(); }

  // Its id cannot pass to another process, since it is our child and we have not waited for it.
  void follow(pid_t job) override { request({job, 0}); }
  // The same holds for its parent.
  void follow_in_run(pid_t job, const std::vector<std::string>&) override { request({job, 1}); }
  [[nodiscard]] bool is_in_kernel() const override { return true; }

  void drain(Sink sink) override {
    for (int reads = 0; reads < kMostReadsInDrain && receive(MSG_DONTWAIT); ++reads) deliver(sink);
  }

  void finish(Sink sink) override {
    shutdown(socket_.get(), SHUT_WR);
    deliver(sink);
    while (!complete_ && receive(0)) deliver(sink);
    if (complete_) return;
    log::warn("sea-collector ended before the job did, so the trace stops early; if it ran out of memory, allow more");
    sink(Lost{1});
  }

 private:
  [[noreturn]] void refuse_to_start(int error) const {
    const std::string cause = IoError{error, "start", program_}.message();
    // The kernel does not run a program without the capabilities that its file gives it.
    if (error == EPERM) throw Refusal{cause + "; this container or service does not allow CAP_BPF and CAP_PERFMON"};
    throw Refusal{cause + (error == ENOENT ? "; install Sea again" : "")};
  }

  void request(const FollowRequest& job) {
    send(socket_.get(), &job, sizeof job, MSG_NOSIGNAL);
    await_readiness();
  }

  // Returns the error.
  int spawn(const Fd& socket) {
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, socket.get(), STDIN_FILENO);
    // It outlives this process by a moment, and whoever reads our output should not wait for that.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&streams, stream, "/dev/null", O_WRONLY, 0);
    const std::array<char*, 2> arguments{program_.data(), nullptr};
    const int error = posix_spawn(&helper_, program_.c_str(), &streams, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&streams);
    return error;
  }

  // Returns whether anything came.
  bool receive(int flags) {
    if (!socket_) return false;
    if (!unread_.empty()) std::memmove(buffer_.data(), unread_.data(), unread_.size());
    ssize_t count = 0;
    do {
      count = recv(socket_.get(), buffer_.data() + unread_.size(), buffer_.size() - unread_.size(), flags);
    } while (count < 0 && errno == EINTR);
    unread_ = {buffer_.data(), unread_.size() + std::max<ssize_t>(count, 0)};
    if (count == 0 || (count < 0 && errno != EAGAIN)) socket_ = Fd{};
    return count > 0;
  }

  // Empty until all of it has come.
  std::string_view next_record() {
    if (unread_.size() < sizeof(RecordHeader)) return {};
    const size_t size = ebpf::read_as<RecordHeader>(unread_).size;
    if (size > unread_.size()) return {};
    const std::string_view record = unread_.substr(0, size);
    unread_.remove_prefix(size);
    return record;
  }

  void await_readiness() {
    std::string_view record = next_record();
    while (record.empty() && receive(0)) record = next_record();
    if (record.empty())
      throw Refusal{printable(program_) + " ended without a word; run it by itself to see whether it lacks a library"};
    const __u32 type = ebpf::read_as<RecordHeader>(record).type;
    if (type == kForbiddenRecord) throw Refusal{how_to_get_the_right(program_)};
    if (type != kReadyRecord) throw Refusal{std::string{record.substr(std::min(record.size(), sizeof(RecordHeader)))}};
  }

  void deliver(Sink sink) {
    for (std::string_view record = next_record(); !record.empty(); record = next_record()) {
      complete_ |= ebpf::read_as<RecordHeader>(record).type == kLastRecord;
      if (std::optional<Event> event = ebpf::decode(record)) sink(std::move(*event));
    }
  }

  std::string program_;
  pid_t helper_ = 0;
  Fd socket_;
  std::vector<char> buffer_ = std::vector<char>(kReadAtOnce);
  std::string_view unread_;
  bool complete_ = false;
};

}  // namespace

std::unique_ptr<Collector> make_ebpf_collector(const std::string& directory) {
  if (!std::string_view{SEA_BPF_MISSING}.empty())
    throw Refusal{"this Sea was built without its eBPF collector; install " SEA_BPF_MISSING ", and build it again"};
  auto collector = std::make_unique<EbpfCollector>(directory + "/sea-collector");
  collector->start();
  return collector;
}

}  // namespace sea::trace
