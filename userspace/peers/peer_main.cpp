// sea-peer: one node's voice among the nodes of a step. The supervisor starts it, as orders.h says.
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "peers/job_server.h"
#include "peers/meeting.h"
#include "support/log.h"
#include "support/signals_held.h"
#include "support/units.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

constexpr int kSupervisor = STDIN_FILENO;
constexpr Nanoseconds kTick = 250 * kMillisecond;

void tell_supervisor(const std::string& text) { send(kSupervisor, text.data(), text.size(), MSG_NOSIGNAL); }

void report_done() { tell_supervisor({kDone}); }

bool is(const std::string& text, Order order) { return text.size() == 1 && text[0] == static_cast<char>(order); }

// Empty once the supervisor has gone.
std::string hear_supervisor() {
  std::string text(PATH_MAX, '\0');
  text.resize(std::max<ssize_t>(recv(kSupervisor, text.data(), text.size(), 0), 0));
  return text;
}

class Peer final : Scheduler {
 public:
  Peer(view::Table& table, Meeting meeting, Nanoseconds patience)
      : table_{table},
        meeting_{std::move(meeting)},
        node_{*this,
              store_,
              meeting_.self,
              meeting_.hosts.size(),
              static_cast<unsigned>(std::max<Nanoseconds>(patience / kTick, 1)),
              [this](NodeId node, const Message& message) { meeting_.transport->send(node, encode(message)); },
              std::bind_front(&Peer::report_dead, this)} {}

  void serve() {
    node_.serve_input = std::bind_front(&Inputs::serve, &inputs_);
    for (size_t index = 0; index < meeting_.transport->descriptors().size(); ++index) loop_.spawn(wake_for(index));
    loop_.spawn(keep_gate());
    loop_.spawn(hear_job());
    loop_.spawn(keep_time());
    loop_.spawn(take_orders());
    loop_.run_until([this] { return receive_all(), has_left_; });
    log::debug("node " + std::to_string(meeting_.self) + " sent " +
               counted(node_.exchange().messages_sent(), "message") + " to the others, and " +
               std::to_string(meeting_.transport->messages_to_meet()) + " to meet them");
    report_done();
    close(STDERR_FILENO);
    meeting_.transport.reset();  // which waits a moment for the last replies to go
  }

 private:
  void spawn(Task<> task) override { loop_.spawn(std::move(task)); }
  void post(std::coroutine_handle<> waiter) override { loop_.post(waiter); }

  void receive_all() {
    while (const std::optional<Transport::Received> received = meeting_.transport->receive()) {
      if (auto message = decode(received->bytes.to_string_view(), meeting_.hosts.size(), table_.settings().base_count))
        node_.exchange().receive(std::move(*message));
    }
  }

  Task<> wake_for(size_t index) {
    const int fd = meeting_.transport->descriptors()[index];
    for (;; meeting_.transport->note_readable(index)) co_await loop_.readable(fd);
  }

  Task<> keep_gate() {
    for (;;) {
      meeting_.transport->admit();
      co_await loop_.readable(meeting_.transport->gate());
    }
  }

  Task<> hear_job() {
    const int doorbell = loop_.engine().notifier_for(table_.header().peers.doorbell);
    for (eventfd_t rings = 0;; job_.take_requests()) {
      co_await loop_.readable(doorbell);
      eventfd_read(doorbell, &rings);
    }
  }

  Task<> keep_time() {
    for (;; node_.exchange().tick(), store_.copies().tidy()) co_await loop_.sleep(kTick);
  }

  Task<> take_orders() {
    std::string order;
    for (;; report_done()) {
      co_await loop_.readable(kSupervisor);
      order = hear_supervisor();
      if (!is(order, Order::hand_over)) break;
      has_job_ended_ = true;
      is_whole_ = co_await node_.hand_over_scratch();
    }
    co_await inputs_.finish_serving();
    co_await node_.leave(is_whole_ && is(order, Order::leave_saved));
    has_left_ = true;
    co_return {};
  }

  // What only the ending needed of a dead node makes no result of this node's job wrong.
  void report_dead(NodeId node) {
    if (has_job_ended_ || table_.header().peers.has_lost_a_node.exchange(true)) return;
    log::error("Sea on " + printable(meeting_.hosts[node]) +
               " has died or cannot be reached, so the job gets EIO for what that node has or keeps the record of. "
               "Run `sea recover` there");
  }

  view::Table& table_;
  Meeting meeting_;
  mover::Loop loop_{mover::make_thread_engine()};
  TableStore store_{table_, loop_};
  Node node_;
  Inputs inputs_{table_, loop_, node_.exchange(), store_.copies()};
  JobServer job_{table_, loop_, store_, node_, inputs_};
  bool has_job_ended_ = false;
  bool is_whole_ = true;
  bool has_left_ = false;
};

void prepare_process() {
  // The launcher's signals are for the job. This process ends when its supervisor does.
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  umask(0077);
  // Each message of a MiB would otherwise get new pages from the kernel, which costs more than sending it.
  mallopt(M_MMAP_THRESHOLD, 4 * kMostData);
  mallopt(M_TRIM_THRESHOLD, 16 * kMostData);
  static_cast<void>(chdir("/") == 0);
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

int run(const std::vector<std::string>& arguments) {
  prepare_process();
  const SignalsHeld signals;  // for good, which spares each turn of the loop two system calls
  sys::vdso_clock = clock_gettime;
  const auto number = [&](Argument which) { return std::strtoll(arguments[which].c_str(), nullptr, 10); };
  Meeting meeting = meet({arguments[meeting_place],
                          arguments[member],
                          number(weight),
                          number(total_weight),
                          arguments[settings],
                          number(patience),
                          {arguments.begin() + first_base, arguments.end()}});
  tell_supervisor(static_cast<char>(meeting.verdict) + meeting.reason);
  if (meeting.verdict != Verdict::peers) return 0;
  view::Table table;
  if (table.attach(hear_supervisor()) != 0) return 1;
  umask(0);
  view::is_peer_process = true;
  table.header().peers.alive.lock();
  report_done();
  Peer peer{table, std::move(meeting), number(patience)};
  peer.serve();
  // A thread may still be waiting for the mover.
  _exit(0);
}

}  // namespace
}  // namespace sea::peers

int main(int count, char** words) try {
  if (count > sea::peers::first_base) return sea::peers::run({words, words + count});
  std::fputs("sea-peer is a part of `sea run`, which starts it when a job has several nodes\n", stderr);
  return 2;
} catch (const std::exception& error) {
  sea::log::error(std::string{"this node can no longer share files with the others: "} + error.what());
  return 1;
}
