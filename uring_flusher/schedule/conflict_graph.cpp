#include "uring_flusher/schedule/conflict_graph.h"

#include "policies/schedule/concurrency_limiter.h"

namespace sea::mover {
namespace {

constexpr int64_t kRoundTripsPerChange = 9;
constexpr int64_t kRoundTripsPerMegabyte = 4;
// A directory that is published whole shows nothing until it is complete, and its names are locked while it is renamed.
constexpr size_t kMostCompanions = 256;

int64_t cost_of(const Change& change) { return kRoundTripsPerChange + kRoundTripsPerMegabyte * change.megabytes; }

// Its lowest bit says that the lane waits until no other has anything to start.
uint64_t lane_of(const Change& change) {
  const uint64_t kind = change.type == Change::Type::directory ? 2 : change.is_large() ? 1 : 0;
  return uint64_t{change.directory} << 3 | kind << 1 | (change.pending == schedule::Pending::deferred ? 1 : 0);
}

}  // namespace

template <class Edit>
void ConflictGraph::edit_lane(uint64_t key, Edit edit) {
  Lane& lane = lanes_[key];
  const auto turn = [&] { return Turn{(key & 1) != 0, lane.under_way, -lane.cost, key}; };
  auto node = turns_.extract(turn());
  edit(lane);
  if (!lane.changes.empty()) {
    if (node) node.value() = turn();
    node ? void(turns_.insert(std::move(node))) : void(turns_.insert(turn()));
  } else if (lane.under_way == 0) {
    lanes_.erase(key);
  }
}

void ConflictGraph::add(Change change, bool is_ordered) {
  if (!is_ordered) change.since = 0;
  if (is_ordered && change.type != Change::Type::removal)
    order_.dirty(change.pending).insert({change.since, change.serial});
  if (change.type == Change::Type::removal) ++emptying_[change.directory].waits_for;
  if (change.type == Change::Type::file) ++files_;
  if (change.type == Change::Type::directory) new_directories_.try_emplace(change.serial);
  if (change.destruction == schedule::Destruction::none) return admit(change);
  order_.parked(change.destruction).insert({change.given_up_at, change.serial});
  parked_[change.serial] = change;
}

void ConflictGraph::admit(const Change& change) {
  if (change.type == Change::Type::removal) {
    const auto emptying = emptying_.find(change.serial);
    return emptying == emptying_.end() ? deal(change) : void(emptying->second.admitted = change);
  }
  const auto parent = new_directories_.find(change.directory);
  if (parent == new_directories_.end()) return deal(change);
  parent->second.waiting.push(change);
  if (change.type == Change::Type::directory) ++parent->second.subdirectories;
}

void ConflictGraph::deal(const Change& change) {
  ++ready_;
  edit_lane(lane_of(change), [&](Lane& lane) {
    lane.changes.push(change);
    lane.cost += cost_of(change);
  });
}

std::optional<Change> ConflictGraph::take() {
  if (turns_.empty()) return {};
  Change change;
  --ready_;
  edit_lane(std::get<3>(*turns_.begin()), [&](Lane& lane) {
    change = lane.changes.pop();
    lane.cost -= cost_of(change);
    ++lane.under_way;
  });
  return change;
}

void ConflictGraph::done(const Change& change, bool succeeded) {
  edit_lane(lane_of(change), [](Lane& lane) { --lane.under_way; });
  if (succeeded) order_.dirty(change.pending).erase({change.since, change.serial});
  if (change.type == Change::Type::file) --files_;
  if (change.type == Change::Type::directory) {
    // Even after a failure, since each of them then tries to make it, and names itself in the error.
    if (const auto made = new_directories_.extract(change.serial)) {
      while (!made.mapped().waiting.empty()) deal(made.mapped().waiting.pop());
    }
  } else if (change.type == Change::Type::removal && succeeded && --emptying_[change.directory].waits_for == 0) {
    if (const std::optional<Change> emptied = emptying_.extract(change.directory).mapped().admitted) deal(*emptied);
  }
}

std::vector<Change> ConflictGraph::take_cleared(schedule::Destruction kind, Nanoseconds floor) {
  std::vector<Change> cleared;
  while (const std::optional<TimeMark> mark = order_.first_cleared(kind, floor)) {
    order_.parked(kind).erase(mark->key());
    if (const auto parked = parked_.extract(mark->serial)) cleared.push_back(parked.mapped());
  }
  return cleared;
}

std::vector<Change> ConflictGraph::held_back() const {
  std::vector<Change> changes;
  for (const auto& [serial, change] : parked_) changes.push_back(change);
  for (const auto& [serial, removal] : emptying_) {
    if (removal.admitted) changes.push_back(*removal.admitted);
  }
  return changes;
}

std::pair<size_t, size_t> ConflictGraph::crowd_of(const Change& file) const {
  const Lane& lane = lanes_.at(lane_of(file));
  return {lane.under_way + lane.changes.size(), files_};
}

// Publishing a directory whole saves each file its rename, and costs the directory above a rename, for which the new
// directories behind this one must wait. The files of one that has subdirectories would hold those up.
std::vector<Change> ConflictGraph::companions_of(const Change& directory) const {
  const auto found = new_directories_.find(directory.serial);
  if (found == new_directories_.end() || found->second.subdirectories > 0) return {};
  if (found->second.waiting.size() > kMostCompanions) return {};
  std::vector<Change> files;
  for (ChangeQueue waiting = found->second.waiting; !waiting.empty();) {
    if (const Change file = waiting.pop(); !file.is_large()) files.push_back(file);
  }
  const size_t behind = lanes_.at(lane_of(directory)).changes.size();
  const bool has_time = files_ / schedule::ConcurrencyLimiter::kMostDepth > behind;
  if (files.size() < 2 || (files.size() <= behind && !has_time)) files.clear();
  return files;
}

}  // namespace sea::mover
