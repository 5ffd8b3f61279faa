// Makes a file or a directory on the base as the job's own call would have, so that it inherits the same ACL.
#pragma once

#include <optional>

#include "uring_flusher/common/context.h"
#include "uring_flusher/io/metadata.h"

namespace sea::mover {

// When the copy of a local file needs a chmod, once it has been made with the right mode.
Chmod chmod_for(view::Table& table, view::ModeOrigin origin, Handle<Entry> directory);

class Creation {
 public:
  // `wanted` is the metadata of `local`, which is to be made in `directory`.
  Creation(Context& context, const Local& local, const Metadata& wanted, Handle<Entry> directory);

  // These give what the kernel does. A file is opened to write, and has the attributes that waited for the base.
  Task<long> make_file(At at);
  Task<long> make_directory(At at);
  // How the rest of its metadata is to be set.
  [[nodiscard]] ApplyOptions options() const { return options_; }

 private:
  using Attributes = std::vector<std::pair<std::string, std::string>>;

  long create_masked(FunctionRef<long(mode_t)> create) const;
  long create_with(At at, const Attributes& attributes, int& refusal) const;

  Context& context_;
  Handle<Entry> directory_;
  uint32_t base_attributes_;
  mode_t mode_;
  mode_t umask_ = 0;
  std::optional<gid_t> group_;  // for a file that must get it before its data does
  ApplyOptions options_;
};

}  // namespace sea::mover
