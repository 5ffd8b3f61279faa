// Puts a new directory on the base together with its files, so that none of them needs a rename of its own.
//
// The directory is filled under a temporary name and then renamed. Whatever goes wrong, its files simply stay dirty,
// and an ordinary flush of each then deals with them and reports any error.
#pragma once

#include "uring_flusher/flush/copy_writer.h"

namespace sea::mover {

class DirectoryPublisher {
 public:
  // Its files are written this many at a time. One is being created while the others are filled.
  static constexpr size_t kWidth = 3;

  // `take` fills in a snapshot, and says whether its file can go with the directory.
  DirectoryPublisher(Context& context, Directories& directories, Temporaries& temporaries, CopyWriter& writer,
                     Handle<Entry> directory, FunctionRef<Task<bool>(Snapshot&)> take)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        writer_{writer},
        directory_{directory},
        take_{take} {}

  // Sets `sent` in each snapshot whose file has arrived.
  Task<> publish(std::vector<Snapshot>& files);

 private:
  struct Member {
    Snapshot* snapshot;
    std::string name;
    NameLock locked;
  };

  Task<Failure> write(Snapshot& snapshot);
  Task<bool> rename_into_place();
  bool is_unchanged();
  bool lock(Member& member);
  Task<long> rename_unless_taken(const std::string& name);
  void withdraw(Transaction& tx);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  CopyWriter& writer_;
  Handle<Entry> directory_;
  FunctionRef<Task<bool>(Snapshot&)> take_;

  Handle<Entry> parent_;
  OpenDirectory above_;
  Temporaries::Name temporary_;
  Directories::Made made_;
  uint32_t changes_ = 0;  // of its placeholder, when that was copied
  std::vector<Member> members_;
  bool has_failed_ = false;
  bool is_taken_ = false;
};

}  // namespace sea::mover
