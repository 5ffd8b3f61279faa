#include "trace/analysis/run_tracker.h"

#include <algorithm>

namespace sea::trace {

void RunTracker::add(const Beginning& beginning) {
  if (!beginning.tiers.empty()) analysis_.services.emplace_back();
  for (const std::string& tier : beginning.tiers) analysis_.services.push_back({tier});
}

Service* RunTracker::service_at(uint32_t place) {
  return place >= kOnBase && place - kOnBase < analysis_.services.size() ? &analysis_.services[place - kOnBase]
                                                                         : nullptr;
}

void RunTracker::add(const Open& open) {
  Service* service = service_at(open.place);
  if (service == nullptr) return static_cast<void>(places_.erase(open.inode));
  const bool is_new = places_.insert_or_assign(open.inode, open.place).second;
  if (is_new || (open.flags & Open::created) != 0) ++service->files;
  if ((open.flags & Open::inherited) == 0) service->traffic += {0, 0, 1, open.duration};
  if ((open.flags & Open::around_view) != 0)
    note_bypass(open.path, open.process, open.time,
                (open.flags & (Open::writes | Open::created | Open::truncates)) != 0);
}

void RunTracker::add(const Use& use) {
  const auto found = places_.find(use.inode);
  if (found == places_.end()) return;
  Service& service = *service_at(found->second);
  service.traffic += traffic_of(use, true);
  service.page_misses += use.page_misses;
}

void RunTracker::add(const PathCall& call) {
  if (!call.around_view || !analysis_.is_of_run()) return;
  const bool changes = call.error == 0 && call.kind != PathCall::look_up && call.kind != PathCall::list;
  note_bypass(call.path, call.process, call.time, changes);
  if (call.kind != PathCall::symlink && call.target.starts_with('/'))
    note_bypass(call.target, call.process, call.time, changes);
}

void RunTracker::note_bypass(const std::string& path, uint32_t process, Nanoseconds time, bool changes) {
  const uint32_t program = analysis_.processes[processes_.index_of(process, time)].program;
  Bypass& bypass = bypasses_.try_emplace({path, program}, Bypass{path, program}).first->second;
  ++bypass.calls;
  bypass.changes |= changes;
}

void RunTracker::finish() {
  for (auto& [key, bypass] : bypasses_) analysis_.bypasses.push_back(std::move(bypass));
  std::stable_partition(analysis_.bypasses.begin(), analysis_.bypasses.end(),
                        [](const Bypass& bypass) { return bypass.changes; });
}

}  // namespace sea::trace
