#pragma once

#include <fts.h>

#include <cstdlib>

#include "intercept/libc/composite/entry_list.h"

namespace sea::preload::composite {

// The operations of fts on glibc's FTS, which holds all the state, since callers may read its fields.
//
// The live entries are fts_cur, its ancestors, the later siblings of each of them, and the list at fts_child.
// Unless FTS_NOCHDIR is set, the working directory is that of fts_cur's parent.
class FtsWalk {
 public:
  static FTS* open(char* const* roots, int options, comparison_fn_t order);

  explicit FtsWalk(FTS* state) : state_{*state} {}

  FTSENT* read();
  FTSENT* children(bool names_only);
  int close();

 private:
  enum class Purpose { kDescend, kPreview, kNames };

  [[nodiscard]] bool has(int option) const { return (state_.fts_options & option) != 0; }
  FTSENT* stop();
  bool add_roots(char* const* roots);
  void release_memory();

  unsigned short examine(FTSENT& entry, bool follow) const;
  void follow_link(FTSENT& link) const;

  FTSENT* descend(FTSENT& directory);
  FTSENT* advance();
  FTSENT* arrive_at_root(FTSENT& root);
  FTSENT* arrive_at_child(FTSENT& child);
  FTSENT* ascend_to(FTSENT& directory);

  FTSENT* list(FTSENT& directory, Purpose purpose);
  [[nodiscard]] long expected_directories(const FTSENT& directory, Purpose purpose) const;
  bool read_entries(DIR* stream, FTSENT& directory, long directories_left, EntryList& entries);
  void forget_children();

  [[nodiscard]] bool change_to(int fd) const;
  [[nodiscard]] bool enter(const FTSENT& directory, int fd) const;
  [[nodiscard]] bool enter(const FTSENT& directory, const char* path) const;
  [[nodiscard]] bool leave(const FTSENT& directory) const;

  FTS& state_;
};

}  // namespace sea::preload::composite
