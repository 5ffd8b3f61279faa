// What this node tells the others of the files in its tiers.
#pragma once

#include <optional>

#include "peers/protocol/message.h"
#include "support/fd.h"
#include "table/table.h"

namespace sea::peers {

class OwnFile {
 public:
  // Nothing unless the name has a whole regular file in a tier.
  static std::optional<OwnFile> at(view::Table& table, view::Handle<view::Entry> entry);

  [[nodiscard]] const FileStatus& status() const { return status_; }
  [[nodiscard]] view::Handle<view::Local> local() const { return local_; }
  [[nodiscard]] uint32_t changes() const { return changes_; }
  // The reply to Type::read.
  [[nodiscard]] Message read(const Message& request) const;
  [[nodiscard]] bool is_open() const;

 private:
  view::Handle<view::Local> local_;
  uint32_t changes_ = 0;
  view::TierPath path_;
  FileStatus status_{};
};

}  // namespace sea::peers
