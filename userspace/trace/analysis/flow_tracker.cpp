#include "trace/analysis/flow_tracker.h"

#include <algorithm>

namespace sea::trace {

void FlowTracker::empty(uint32_t file) {
  if (const auto contents = files_.extract(file)) settle(contents.mapped(), {});
}

void FlowTracker::write(uint32_t file, uint32_t program, uint64_t bytes, Nanoseconds from) {
  if (bytes == 0) return;
  std::vector<Access>& writes = files_[file].writes;
  const auto found = std::ranges::find(writes, program, &Access::program);
  if (found == writes.end()) return writes.push_back({program, bytes, 0, from});
  found->bytes += bytes;
  found->time = std::min(found->time, from);
}

void FlowTracker::read(uint32_t file, uint32_t program, uint64_t bytes, uint64_t size, Nanoseconds until) {
  Contents& contents = files_[file];
  const auto last = std::find_if(contents.reads.rbegin(), contents.reads.rend(),
                                 [&](const Access& each) { return each.program == program; });
  const bool has_same_writers =
      last != contents.reads.rend() && (contents.writes.empty() || contents.writes.back().time <= last->time);
  if (!has_same_writers) return contents.reads.push_back({program, bytes, size, until});
  *last = {program, last->bytes + bytes, std::max(last->size, size), std::max(last->time, until)};
}

// What no writer explains was there before.
void FlowTracker::divide(const Contents& contents, const Access& read, Flows& flows) {
  std::vector<Contribution> sources;
  uint64_t whole = 0;
  for (const Access& write : contents.writes) {
    if (write.time <= read.time) whole += sources.emplace_back(Contribution{write.program, write.bytes}).bytes;
  }
  if (whole < read.size || whole == 0)
    whole += sources.emplace_back(Contribution{kNone, std::max<uint64_t>(read.size - whole, 1)}).bytes;
  uint64_t rest = read.bytes;
  for (const Contribution& source : sources) {
    const uint64_t bytes =
        source.bytes >= whole ? rest : static_cast<uint64_t>(static_cast<__uint128_t>(rest) * source.bytes / whole);
    rest -= bytes;
    whole -= source.bytes;
    if (bytes == 0 || (source.program == kNone && read.program == kNone)) continue;
    Flow& flow = flows[{source.program, read.program}];
    flow.bytes += bytes;
    flow.distinct_bytes = std::min({flow.bytes, source.bytes, std::max(read.size, flow.distinct_bytes)});
  }
}

void FlowTracker::settle(const Contents& contents, std::optional<uint64_t> left) {
  Flows of_file;
  for (const Access& read : contents.reads) divide(contents, read, of_file);
  if (left) divide(contents, {kNone, *left, *left, kNotEver}, of_file);
  for (const auto& [ends, part] : of_file) {
    Flow& flow = flows_.try_emplace(ends, Flow{ends.first, ends.second}).first->second;
    flow.bytes += part.bytes;
    flow.distinct_bytes += part.distinct_bytes;
    ++flow.files;
  }
}

void FlowTracker::end(uint32_t file, std::optional<uint64_t> left, bool is_never_read) {
  if (const auto contents = files_.extract(file)) settle(contents.mapped(), left);
  if (!is_never_read) return;
  for (const Contribution& writer : analysis_.files[file].writers)
    analysis_.programs[writer.program].bytes_never_read += writer.bytes;
}

void FlowTracker::finish() {
  for (const auto& [ends, flow] : flows_) analysis_.flows.push_back(flow);
  std::ranges::stable_sort(analysis_.flows, std::greater{}, &Flow::bytes);
}

}  // namespace sea::trace
