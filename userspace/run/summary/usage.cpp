#include "run/summary/usage.h"

#include <fstream>
#include <unordered_map>

#include "policies/schedule/space_limits.h"
#include "table/areas.h"

namespace sea::run {
namespace {

constexpr size_t kMostSampled = 2048;

bool is_kept_file(const view::Table& table, const view::Entry& entry) {
  return (entry.local || entry.origin.is_created()) && view::kind_in_view(table, entry) == view::Kind::file;
}

int64_t size_of_kept(const view::Entry& entry) { return std::max<int64_t>(entry.version.size, 0); }

// The kernel counts what libc reads for itself too, as for fread, and adds a process's count to its parent's as it
// ends.
uint64_t bytes_read_by_job(const view::Table& table) {
  std::string label;
  uint64_t counted = 0;
  std::ifstream{"/proc/" + std::to_string(table.settings().supervisor) + "/io"} >> label >> counted;
  return std::max<uint64_t>(label == "rchar:" ? counted : 0, table.header().bytes_read) + table.header().bytes_mapped;
}

void add_passing(const view::PassingNames& passing, Usage& usage) {
  for (size_t group = 0; group < passing.groups.size(); ++group) {
    const std::span names{passing.groups[group]};
    for (const view::PassingNames::Name& name : names.first(std::min(passing.offered[group], names.size()))) {
      const std::string path{name.path.data(), strnlen(name.path.data(), name.path.size())};
      if (path.empty()) continue;
      (name.is_replaced ? usage.kept : usage.passing).push_back({path, name.size, name.is_replaced, name.is_directory});
    }
  }
}

// Takes every file at first. Whenever the sample is full it drops about half, and takes half as many from then on.
class UnreadSample {
 public:
  void offer(view::Ref<view::Entry> entry) {
    if (!is_chosen(entry)) return;
    entries_.push_back(entry);
    if (entries_.size() <= 2 * kMostSampled) return;
    step_ *= 2;
    std::erase_if(entries_, [&](view::Ref<view::Entry> each) { return !is_chosen(each); });
  }

  void add_to(Usage& usage, const view::Table& table) const {
    for (const view::Ref<view::Entry> entry : entries_) usage.unread.push_back(mover::relative_path(table, entry));
    usage.unread_step = step_;
  }

 private:
  [[nodiscard]] bool is_chosen(view::Ref<view::Entry> entry) const {
    return (entry.cell * uint64_t{0x9e3779b97f4a7c15} >> 32) % step_ == 0;
  }

  std::vector<view::Ref<view::Entry>> entries_;
  uint64_t step_ = 1;
};

}  // namespace

Usage Usage::of(view::Table& table, const mover::Inputs& inputs, const mover::Startup& startup) {
  Usage usage{.input_files = inputs.files, .input_bytes = inputs.bytes, .bytes_read = bytes_read_by_job(table)};
  usage.startup = startup;
  for (const mover::Inputs::Input& input : inputs.first)
    usage.inputs.push_back({.path = input.path, .size = input.size, .first_use = input.noted_at - inputs.started_at});
  std::unordered_map<std::string_view, Name*> large;
  for (Name& input : usage.inputs) {
    if (input.size > schedule::kSmallFetch) large.emplace(input.path, &input);
  }
  view::Transaction tx{table};
  usage.passing_names = table.header().passing.count;
  add_passing(table.header().passing, usage);
  UnreadSample unread;
  const uint64_t step = 1 + table.state().files_created / kMostSampled;
  uint64_t rewritten = 0;
  view::walk(tx, {}, [&](view::Ref<view::Entry> ref) {
    const view::Entry& entry = table[ref];
    if (view::is_in_software_tree(table, ref)) return;
    if (table[entry.directory].job_listed && usage.listed.size() < kMostSampled)
      usage.listed.push_back(mover::relative_path(table, ref));
    if (!is_kept_file(table, entry)) {
      if (view::kind_in_view(table, entry) != view::Kind::file) return;
      if (!entry.was_read) return unread.offer(ref);
      // A copy is either made once nearly all has been read, or has filled the page cache itself.
      const bool has_copy = entry.cache_file && !table[entry.cache_file].source.is_filling();
      if (has_copy || !entry.use.is_opened() || entry.version.size <= schedule::kSmallFetch) return;
      if (const auto input = large.find(mover::relative_path(table, ref)); input != large.end())
        input->second->path_on_base = mover::absolute_path(table, ref);
      return;
    }
    const bool is_rewritten = table[entry.local].was_revisited;
    // The first in each directory too, or a policy might take a rare kind of output for a temporary file.
    const bool is_first = view::directory_of(table, entry.parent).first_child == ref;
    const bool is_rare = is_rewritten && ++rewritten <= kMostSampled / 8;
    if ((usage.kept_files++ % step == 0 || is_first || is_rare) && usage.kept.size() < 2 * kMostSampled)
      usage.kept.push_back({mover::relative_path(table, ref), size_of_kept(entry), is_rewritten});
  });
  unread.add_to(usage, table);
  return usage;
}

}  // namespace sea::run
