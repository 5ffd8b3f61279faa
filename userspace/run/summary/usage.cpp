#include "run/summary/usage.h"

#include "table/areas.h"

namespace sea::run {
namespace {

constexpr size_t kMostSampled = 2048;

bool is_kept_file(const view::Table& table, const view::Entry& entry) {
  return (entry.local || entry.origin.is_created()) && view::kind_in_view(table, entry) == view::Kind::file;
}

int64_t size_of_kept(const view::Entry& entry) { return std::max<int64_t>(entry.version.size, 0); }

}  // namespace

Usage Usage::of(view::Table& table, const mover::Inputs& inputs, const mover::Startup& startup) {
  view::Transaction tx{table};
  const view::PassingNames& passing = table.header().passing;
  Usage usage{.input_files = inputs.files,
              .input_bytes = inputs.bytes,
              .passing_names = passing.count,
              .bytes_read = table.header().bytes_read};
  usage.startup = startup;
  for (const auto& [path, size] : inputs.first) usage.inputs.push_back({path, size});
  for (const view::PassingNames::Name& name :
       std::span{passing.names}.first(std::min(passing.count, passing.names.size()))) {
    const std::string path{name.path.data(), strnlen(name.path.data(), name.path.size())};
    if (!path.empty()) usage.passing.push_back({path, name.size, 0, name.is_directory});
  }
  const uint64_t step = 1 + table.state().files_created / kMostSampled;
  view::walk(tx, {}, [&](view::Ref<view::Entry> ref) {
    const view::Entry& entry = table[ref];
    if (view::is_in_software_tree(table, ref)) return;
    if (table[entry.directory].job_listed && usage.listed.size() < kMostSampled)
      usage.listed.push_back(mover::relative_path(table, ref));
    if (!is_kept_file(table, entry)) return;
    // The first in each directory too, or a policy might take a rare kind of output for a temporary file.
    const bool is_first = view::directory_of(table, entry.parent).first_child == ref;
    if ((usage.kept_files++ % step == 0 || is_first) && usage.kept.size() < 2 * kMostSampled)
      usage.kept.push_back(
          {mover::relative_path(table, ref), size_of_kept(entry), table[entry.local].content.changes()});
  });
  return usage;
}

}  // namespace sea::run
