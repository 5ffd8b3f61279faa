// The run, and the loop that the mover's parts share.
#pragma once

#include <string>

#include "table/changes.h"
#include "uring_flusher/common/descriptor_shares.h"
#include "uring_flusher/io/concurrency.h"

namespace sea::mover {

using view::Entry;
using view::Handle;
using view::Kind;
using view::Local;
using view::Ref;
using view::Transaction;

// Steps under way in a batch that holds no descriptors. For any other it is Context::shares.depth.
inline constexpr size_t kDepth = schedule::ConcurrencyLimiter::kMostDepth;

bool is_any_base_on(const view::Table& table, std::string_view file_system);

struct Context {
  view::Table& table;
  Loop& loop;
  // The base may have changed while nobody was watching, and whatever is there now must not be overwritten.
  bool recovering = false;
  DescriptorShares shares = DescriptorShares::of_this_process();
  size_t file_warnings = 0;
  bool has_glusterfs = is_any_base_on(table, "fuse.glusterfs");
  // Its servers can make a rename between directories under a lock on the whole file system, which all users wait for.
  bool has_lustre = is_any_base_on(table, "lustre");
  // For fewer files than this, a staging directory costs more than it saves.
  size_t fewest_to_stage = 12;

  // This is in the table, so that the next mover and a recovery know it too.
  [[nodiscard]] view::Integrity integrity() const;
  [[nodiscard]] bool has_lost_files() const { return integrity().has_lost_files(); }
  // Each logs an error, after which the run cannot end with status 0. With the second, nothing that the base had
  // before is given up any more.
  void report_wrong_result(const std::string& message) const;
  void report_lost_files(const std::string& message) const;
  // For something that could happen to every file. Only the first few are shown.
  void warn_of_file(const std::string& message);
  // Says so, once, if the run's files have been removed from under it.
  void report_wipe() const;
  void check_for_wipe() const;
};

}  // namespace sea::mover
