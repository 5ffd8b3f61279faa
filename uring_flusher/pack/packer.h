// Puts a directory on the base as one archive. view/packs.h has the job's side.
//
// Invariant: an archive replaces only the one that this run unpacked or wrote. Anything else there is kept beside it.
#pragma once

#include <functional>
#include "uring_flusher/encode/archive_writer.h"
#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {

class Packer {
 public:
  using FindOpenFiles = std::function<std::vector<Handle<Local>>()>;

  Packer(Context& context, Directories& directories, Temporaries& temporaries, FindOpenFiles files_being_written)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        files_being_written_{std::move(files_being_written)},
        semaphore_{context.loop} {}

  // Brings up to date the archives that hold `top` or lie below it, or all if it is null. Gives the first error.
  Task<Failure> pack(Handle<Entry> top);

 private:
  struct Attempt {
    Handle<Entry> top;
    Placed placed;
    std::vector<Member> members;
    OpenDirectory directory;
    Temporaries::Name temporary;
    ArchiveWriter::Totals totals;
    struct stat written {};
    bool is_repeat = false;
  };

  Task<Failure> pack_one(Handle<Entry> top);
  bool take_stock(Attempt& attempt);
  Task<Failure> write(Attempt& attempt);
  Task<Failure> publish(Attempt& attempt);
  Task<StepResult> rename_into_place(Attempt& attempt, const std::string& name);
  void record_packed(const Attempt& attempt);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  FindOpenFiles files_being_written_;
  KeyedSemaphore semaphore_;
  std::unordered_map<uint32_t, std::pair<uint64_t, int64_t>> counted_;  // each directory's members and bytes saved
};

// The directories whose archives are behind.
std::vector<Handle<Entry>> directories_to_pack(Transaction& tx, Handle<Entry> top);
// An unintercepted process is about to have every packed directory that is open, and may change any of them unseen.
void expect_unintercepted_changes(view::Table& table);
void forget_changes_below(Transaction& tx, Handle<Entry> top);
// Learns all the plain files that the base has below a packed directory.
Task<> list_plain_parts(Context& context, Handle<Entry> top);
// Ends packing for good, unless an archive is behind: takes what the archives hold out of the view, leaving tombstones
// for the plain files that this run made of it. True if that is done.
bool discard_packed(view::Table& table);

}  // namespace sea::mover
