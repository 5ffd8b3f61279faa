#include "policies/simulator/base_model.h"

#include <algorithm>

namespace sea::simulator {
namespace {

constexpr Nanoseconds kNamesTrustedFor = kSecond;
constexpr int64_t kNamesPerRequest = 1000;
constexpr int64_t kLanes = 4;
constexpr int64_t kWritesInFlight = 16;
constexpr int64_t kPage = 4096;
// Bounds the work of simulating one transfer.
constexpr int64_t kMostBatches = 256;

int64_t divided_up(int64_t amount, int64_t unit) { return (amount + unit - 1) / unit; }

int64_t batch_size(int64_t bytes, int64_t window) {
  return window * std::max<int64_t>(divided_up(divided_up(bytes, window), kMostBatches), 1);
}

}  // namespace

int requests_to_create_and_remove() { return requests::kLookUp + requests::kCreate + requests::kRemove; }

BaseModel::BaseModel(Clock& clock, const Workload& workload, const Plan& plan, BaseSpeed speed, Outcome& outcome)
    : clock_{clock}, workload_{workload}, plan_{plan}, speed_{speed}, outcome_{outcome} {
  nodes_.reserve(workload.entries.size());
  for (const Entry& entry : workload.entries)
    nodes_.push_back({.path = entry.first_path, .size = entry.size, .lock = Semaphore{}});
}

void BaseModel::note(const JobCall& step) {
  Node& node = nodes_[step.entry];
  if (step.path != kNone) node.path = step.path;
  if (step.kind == JobCall::create || step.kind == JobCall::write || step.truncates) node.size = step.size;
}

Task<> BaseModel::admit(int64_t operations, int64_t bytes) {
  Semaphore& queue = bytes > 0 ? transfer_queue_ : operation_queue_;
  for (int64_t started = 0; started < operations && limiter_.has_caps(); ++started) {
    co_await queue.acquire();
    co_await clock_.until(bytes > 0 ? limiter_.next_transfer() : limiter_.next_start());
    limiter_.note_start(clock_.now());
    limiter_.note_bytes(bytes / operations, clock_.now());
    // The model's base never slows down under load, so the limiter's depth is left out.
    limiter_.note_finish();
    queue.release(clock_);
  }
  co_return {};
}

Task<> BaseModel::ask(int64_t count) {
  outcome_.round_trips += count;
  co_await clock_.sleep(Clock::bounded(static_cast<double>(count) * static_cast<double>(speed_.latency)));
  co_return {};
}

Task<> BaseModel::ask_in(uint32_t directory, int64_t count) {
  if (directory != kNone) co_await nodes_[directory].lock.acquire();
  co_await ask(count);
  if (directory != kNone) nodes_[directory].lock.release(clock_);
  co_return {};
}

Task<> BaseModel::reach(uint32_t entry) {
  for (size_t depth = 0; entry != kNone && depth < kDeepest; ++depth, entry = directory_of(entry)) {
    Node& node = nodes_[entry];
    if (clock_.now() < node.trusted_until) continue;
    node.trusted_until = INT64_MAX;  // others share the answer
    co_await ask_in(directory_of(entry), requests::kLookUp);
    node.trusted_until = clock_.now() + kNamesTrustedFor;
    node.has_changed = false;
  }
  co_return {};
}

Task<> BaseModel::refresh(uint32_t entry) {
  if (std::exchange(nodes_[entry].has_changed, false)) co_await ask(requests::kLookUp);
  co_return {};
}

Task<> BaseModel::list(uint32_t directory) {
  co_await reach(directory);
  co_await ask(1 + std::ssize(plan_.contents[directory]) / kNamesPerRequest);
  co_return {};
}

BaseModel::Transfer BaseModel::book_link(int64_t bytes, int64_t request_size, int64_t in_flight) {
  const auto on_link = [&](int64_t amount) {
    return static_cast<double>(amount) * kSecond / static_cast<double>(speed_.bandwidth);
  };
  const int64_t count = divided_up(bytes, request_size);
  outcome_.round_trips += count;
  const auto start = static_cast<double>(std::max(link_free_at_, clock_.now()));
  const auto latency = static_cast<double>(speed_.latency);
  const double each_round = latency + on_link(std::min(bytes, request_size));
  const Nanoseconds answered = Clock::bounded(start + static_cast<double>(divided_up(count, in_flight)) * each_round);
  link_free_at_ = Clock::bounded(start + on_link(bytes));
  return {std::max(answered, link_free_at_), std::max(answered, link_free_at_ + speed_.latency)};
}

Task<> BaseModel::read(uint32_t entry, int64_t bytes, int64_t request_size, int64_t in_flight, Capped capped) {
  Node& node = nodes_[entry];
  const int64_t batch = batch_size(bytes, request_size * in_flight);
  const auto next_amount = [&] { return std::max<int64_t>(std::min({bytes, batch, node.size - node.cached}), 0); };
  for (Transfer transfer{}; next_amount() > 0;) {
    // A batch waits for the caps while the one before it is on the link.
    if (capped == Capped::yes) co_await admit(divided_up(next_amount(), request_size), next_amount());
    co_await clock_.until(transfer.next);
    const int64_t amount = next_amount();
    if (amount == 0) break;
    transfer = book_link(amount, request_size, in_flight);
    bytes -= amount;
    node.cached += amount;
    node.arrives_at = std::max(node.arrives_at, transfer.done);
    outcome_.bytes_read += amount;
  }
  co_await clock_.until(node.arrives_at);
  co_return {};
}

Task<bool> BaseModel::write(uint32_t entry, int64_t bytes, FunctionRef<bool()> wanted, Capped capped) {
  // The mover's lanes, or what keeps a faster link busy, so that a copy which is no longer wanted stops soon.
  const double on_the_way = static_cast<double>(speed_.bandwidth) * static_cast<double>(speed_.latency) / kSecond;
  const auto at_once =
      static_cast<int64_t>(std::clamp<double>(2 + on_the_way / kLargestRequest, kLanes, kWritesInFlight));
  const int64_t batch = batch_size(bytes, kLargestRequest * at_once);
  Transfer transfer{};
  while (bytes > 0 && wanted()) {
    const int64_t amount = std::min(bytes, batch);
    if (capped == Capped::yes) co_await admit(divided_up(amount, kLargestRequest), amount);
    co_await clock_.until(transfer.next);
    if (!wanted()) break;
    transfer = book_link(amount, kLargestRequest, at_once);
    bytes -= amount;
    outcome_.bytes_written += amount;
  }
  co_await clock_.until(transfer.done);
  nodes_[entry].cached = nodes_[entry].size;
  co_return bytes == 0;
}

Task<> BaseModel::read_ranges(uint32_t entry, int64_t bytes) {
  const int64_t lacking = std::max<int64_t>(bytes - nodes_[entry].cached, 0);
  nodes_[entry].read_ahead = lacking;
  co_await read(entry, lacking, kLargestRequest, kLanes, Capped::yes);
  co_return {};
}

Task<> BaseModel::write_back(uint32_t entry) {
  const int64_t dirty = std::exchange(nodes_[entry].dirty, 0);
  if (dirty == 0) co_return {};
  const auto always = [] { return true; };
  co_await write(entry, dirty, always, Capped::no);
  co_await ask(requests::kAlter);
  nodes_[entry].has_changed = true;
  co_return {};
}

Task<> BaseModel::change_directory(uint32_t entry, int count) {
  const uint32_t directory = directory_of(entry);
  co_await ask_in(directory, count);
  if (directory != kNone) nodes_[directory].has_changed = true;
  nodes_[entry].trusted_until = clock_.now() + kNamesTrustedFor;
  co_return {};
}

Task<> BaseModel::open(const JobCall& step) {
  co_await ask(requests::kOpen + (step.truncates && size_of(step.entry) > 0 ? requests::kAlter : 0));
  // Nearly every reader calls fstat, which no trace shows.
  if (!step.writes) co_await refresh(step.entry);
  note(step);
  co_return {};
}

// The kernel keeps two requests ahead of a reader that does not jump about.
Task<> BaseModel::read(const JobCall& step) {
  const int64_t per_call = step.bytes / std::max<int64_t>(step.calls, 1);
  const int64_t per_stretch = step.bytes / (int64_t{step.jumps} + 1);
  const int64_t request_size =
      std::clamp(std::min(std::max(per_call, kReadAhead), per_stretch), kPage, kLargestRequest);
  Node& node = nodes_[step.entry];
  const int64_t read_ahead = std::min(node.read_ahead, step.bytes);
  node.read_ahead -= read_ahead;
  if (read_ahead > 0) co_await clock_.until(node.arrives_at);
  co_await read(step.entry, step.bytes - read_ahead, request_size, per_stretch > request_size + kPage ? 2 : 1,
                Capped::no);
  co_return {};
}

Task<> BaseModel::perform(const JobCall& step) {
  Node& node = nodes_[step.entry];
  const bool has_descriptor = step.kind >= JobCall::read;
  if (!has_descriptor && step.kind != JobCall::relabel) co_await reach(step.entry);
  if (step.kind != JobCall::open) note(step);
  switch (step.kind) {
    case JobCall::look_up:
      co_await refresh(step.entry);
      break;
    case JobCall::list:
      co_await list(step.entry);
      break;
    case JobCall::alter:
      co_await ask(requests::kAlter);
      break;
    case JobCall::make_directory:
    case JobCall::make_link:
    case JobCall::create:
      co_await change_directory(step.entry, requests::kCreate);
      break;
    case JobCall::remove:
      co_await change_directory(step.entry, requests::kRemove);
      break;
    case JobCall::rename:
      co_await change_directory(step.entry, requests::kRename);
      node.has_changed = true;
      break;
    case JobCall::open:
      co_await open(step);
      break;
    case JobCall::read:
      co_await read(step);
      break;
    case JobCall::write:
      node.dirty = std::min(node.dirty + step.bytes, node.size);
      node.cached = std::min(node.cached + step.bytes, node.size);
      break;
    case JobCall::sync:
      co_await ask(int64_t{step.calls} * requests::kSync);
      break;
    case JobCall::close:
      co_await write_back(step.entry);
      break;
    default:
      break;
  }
  co_return {};
}

}  // namespace sea::simulator
