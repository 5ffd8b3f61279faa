#include "trace/collect/preload/open_files.h"

#include <algorithm>

namespace sea::trace::preload {
namespace {

Nanoseconds time_in(const Figure& figure) { return static_cast<Nanoseconds>(figure.get()); }

Transfers transfers_in(const Sums::Direction& sums) {
  return {sums.bytes.get(), sums.calls.get(), sums.tiny_calls.get(), sums.jumps.get(), time_in(sums.time)};
}

Use use_in(const Sums& sums, uint32_t process, Inode inode) {
  Use use{time_in(sums.first_time),
          std::max(time_in(sums.first_time), time_in(sums.last_time)),
          process,
          inode,
          transfers_in(sums.read),
          transfers_in(sums.written),
          sums.mapped_to_read.get(),
          sums.mapped_to_write.get(),
          sums.other_calls.get(),
          time_in(sums.other_time),
          time_in(sums.lock_wait),
          sums.size.get()};
  use.allocated = sums.allocated.get();
  for (const Sums::Extent& extent : sums.extents) {
    if (const Range range = extent.range(); range.start < range.end) use.ranges_read.push_back(range);
  }
  return use;
}

}  // namespace

// Far more are kept than the channel has keys for.
std::string OpenFiles::path_in(const Message& message, std::string_view given) {
  constexpr size_t kMostPaths = 1 << 14;
  if (message.path_key == 0) return std::string{given};
  if (!given.empty()) {
    if (paths_[0].size() >= kMostPaths) paths_[1] = std::exchange(paths_[0], {});
    return paths_[0][message.path_key] = given;
  }
  for (const auto& paths : paths_) {
    if (const auto found = paths.find(message.path_key); found != paths.end()) return found->second;
  }
  ++channel_.lost;
  return {};
}

void OpenFiles::open(const Message& message, const Texts& paths, Sink sink) {
  const auto [device, number] = message.inode;
  // The number has been reused, so whoever held the old file has died unnoticed. Its Use must come first.
  while ((message.value & Open::created) != 0) {
    const auto held = by_inode_.lower_bound({device, number, 0});
    if (held == by_inode_.end() || std::get<0>(*held) != device || std::get<1>(*held) != number) break;
    close_place(std::get<2>(*held), sink);
  }
  Open open{message.time,  message.duration, message.process,           message.inode,
            message.value, message.size,     path_in(message, paths[0])};
  if (!paths[1].empty()) open.real_path = std::exchange(open.path, paths[1]);
  sink(std::move(open));
  const uint32_t place = message.ticket.place;
  if (place >= kCapacity || !by_place_.try_emplace(place, Holding{message.process, message.inode}).second) return;
  by_process_.emplace(message.process, place);
  by_inode_.emplace(device, number, place);
  channel_.files_held = static_cast<uint32_t>(by_place_.size());
}

bool OpenFiles::is_held(Ticket ticket) const {
  return by_place_.contains(ticket.place) && channel_.slot(ticket.place).serial == ticket.serial;
}

void OpenFiles::grow(const Message& message, Sink sink) {
  if (!is_held(message.ticket)) return;
  const auto [process, inode] = by_place_.at(message.ticket.place);
  sink(Growth{message.time, process, inode, message.size, message.allocated, message.written, message.mapped_to_write});
}

void OpenFiles::close(Ticket ticket, Sink sink) {
  if (is_held(ticket)) close_place(ticket.place, sink);
}

void OpenFiles::close_all_of(uint32_t process, Sink sink) {
  for (auto held = by_process_.lower_bound({process, 0}); held != by_process_.end() && held->first == process;)
    close_place((held++)->second, sink);
}

void OpenFiles::close_place(uint32_t place, Sink sink) {
  const auto [process, inode] = by_place_.extract(place).mapped();
  by_process_.erase({process, place});
  by_inode_.erase({inode.device, inode.number, place});
  Channel::Slot& slot = channel_.slot(place);
  ++slot.serial;
  if (slot.sums.first_time.get() != 0) sink(use_in(slot.sums, process, inode));
  channel_.slots().give_back(place, 1);
  channel_.files_held = static_cast<uint32_t>(by_place_.size());
}

}  // namespace sea::trace::preload
