#include "intercept/libc/composite/fts_walk.h"

#include <climits>
#include <cstring>

#include "intercept/libc/composite/directories.h"

namespace sea::preload::composite {
namespace {

// All that fts_pathlen can count. The buffer has this size from the start, so pointers into it never move.
constexpr size_t kPathSize = USHRT_MAX;

// Where the slash before a child's name goes. A root may already end in one.
size_t slash_position(const FTSENT& directory) {
  return directory.fts_pathlen - (directory.fts_path[directory.fts_pathlen - 1] == '/' ? 1 : 0);
}

void write_path(FTSENT& child) {
  char* const name = child.fts_path + child.fts_pathlen - child.fts_namelen;
  name[-1] = '/';
  std::memcpy(name, name_of(child), child.fts_namelen + 1);
}

unsigned short classify_directory(FTSENT& entry) {
  entry.fts_dev = entry.fts_statp->st_dev;
  entry.fts_ino = entry.fts_statp->st_ino;
  entry.fts_nlink = entry.fts_statp->st_nlink;
  if (is_dot_or_dot_dot(name_of(entry))) return FTS_DOT;
  for (FTSENT* above = entry.fts_parent; above->fts_level != FTS_ROOTPARENTLEVEL; above = above->fts_parent) {
    if (above->fts_dev == entry.fts_dev && above->fts_ino == entry.fts_ino) {
      entry.fts_cycle = above;
      return FTS_DC;
    }
  }
  return FTS_D;
}

}  // namespace

// Opening and closing

FTS* FtsWalk::open(char* const* roots, int options, comparison_fn_t order) {
  if ((options & ~FTS_OPTIONMASK) != 0) {
    errno = EINVAL;
    return nullptr;
  }
  auto* const state = static_cast<FTS*>(std::calloc(1, sizeof(FTS)));
  if (state == nullptr) return nullptr;
  state->fts_options = (options & FTS_LOGICAL) != 0 ? options | FTS_NOCHDIR : options;
  state->fts_compar = order;
  state->fts_pathlen = kPathSize;
  state->fts_path = static_cast<char*>(std::malloc(kPathSize));

  FtsWalk walk{state};
  if (state->fts_path == nullptr || !walk.add_roots(roots)) {
    walk.release_memory();
    return nullptr;
  }
  if (!walk.has(FTS_NOCHDIR)) {
    state->fts_rfd = open_directory(AT_FDCWD, ".");
    if (state->fts_rfd < 0) state->fts_options |= FTS_NOCHDIR;  // there would be no way back
  }
  return state;
}

// The walk starts on a placeholder whose later siblings are the roots.
bool FtsWalk::add_roots(char* const* roots) {
  state_.fts_path[0] = '\0';
  FTSENT* const top = state_.fts_cur = new_entry(state_, nullptr, "");
  FTSENT* const start = top == nullptr ? nullptr : new_entry(state_, top, "");
  if (start == nullptr) return false;
  start->fts_info = FTS_INIT;
  state_.fts_cur = start;

  EntryList entries;
  for (; *roots != nullptr; ++roots) {
    const std::string_view path{*roots};
    if (path.empty() || path.size() >= kPathSize) {
      errno = path.empty() ? ENOENT : ENAMETOOLONG;
      return false;
    }
    FTSENT* const root = new_entry(state_, top, path);
    if (root == nullptr) return false;
    const unsigned short info = examine(*root, has(FTS_COMFOLLOW));
    root->fts_info = info == FTS_DOT ? FTS_D : info;
    // glibc sorts the roots from the reverse order, which shows when they compare equal.
    if (state_.fts_compar != nullptr) {
      entries.push_front(root);
    } else {
      entries.push_back(root);
    }
  }
  start->fts_link = entries.release_sorted(state_.fts_compar);
  return true;
}

int FtsWalk::close() {
  const Descriptor origin{has(FTS_NOCHDIR) ? -1 : state_.fts_rfd};
  release_memory();
  return origin ? ::fchdir(origin.get()) : 0;
}

void FtsWalk::release_memory() {
  forget_children();
  for (FTSENT* level = state_.fts_cur; level != nullptr;) delete_list(std::exchange(level, level->fts_parent));
  Free{}(state_.fts_path);
  Free{}(&state_);
}

FTSENT* FtsWalk::stop() {
  state_.fts_options |= FTS_STOP;
  return nullptr;
}

// Finding out what an entry is

unsigned short FtsWalk::examine(FTSENT& entry, bool follow) const {
  struct stat& status = *entry.fts_statp;
  follow = follow || has(FTS_LOGICAL);
  if (::fstatat(AT_FDCWD, entry.fts_accpath, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    const int error = errno;
    if (follow && ::lstat(entry.fts_accpath, &status) == 0) {
      errno = 0;
      return FTS_SLNONE;
    }
    entry.fts_errno = error;
    status = {};
    return FTS_NS;
  }
  if (S_ISDIR(status.st_mode)) return classify_directory(entry);
  if (S_ISLNK(status.st_mode)) return FTS_SL;
  return S_ISREG(status.st_mode) ? FTS_F : FTS_DEFAULT;
}

void FtsWalk::follow_link(FTSENT& link) const {
  link.fts_info = examine(link, true);
  if (link.fts_info != FTS_D || has(FTS_NOCHDIR)) return;
  close_way_back(link);
  link.fts_symfd = open_directory(AT_FDCWD, ".");
  if (link.fts_symfd >= 0) {
    link.fts_flags |= FTS_SYMFOLLOW;
  } else {
    link.fts_errno = errno;
    link.fts_info = FTS_ERR;
  }
}

// Moving from entry to entry

FTSENT* FtsWalk::read() {
  if (state_.fts_cur == nullptr || has(FTS_STOP)) return nullptr;
  FTSENT& entry = *state_.fts_cur;
  const int instruction = std::exchange(entry.fts_instr, FTS_NOINSTR);

  if (instruction == FTS_AGAIN) {
    entry.fts_info = examine(entry, false);
  } else if (instruction == FTS_FOLLOW && (entry.fts_info == FTS_SL || entry.fts_info == FTS_SLNONE)) {
    follow_link(entry);
  } else if (entry.fts_info != FTS_D) {
    return advance();
  } else if (instruction == FTS_SKIP || (has(FTS_XDEV) && entry.fts_dev != state_.fts_dev)) {
    close_way_back(entry);
    forget_children();
    entry.fts_info = FTS_DP;
  } else {
    return descend(entry);
  }
  return &entry;
}

FTSENT* FtsWalk::descend(FTSENT& directory) {
  if (state_.fts_child != nullptr && has(FTS_NAMEONLY)) {
    state_.fts_options &= ~FTS_NAMEONLY;
    forget_children();
  }
  FTSENT* first = std::exchange(state_.fts_child, nullptr);
  if (first == nullptr) {
    first = list(directory, Purpose::kDescend);
    if (first == nullptr) return has(FTS_STOP) ? nullptr : &directory;
  } else if (!enter(directory, directory.fts_accpath)) {
    // The caller has seen these children, so they are still visited. The directory's second visit has the error.
    directory.fts_errno = errno;
    directory.fts_flags |= FTS_DONTCHDIR;
    for (FTSENT* child = first; child != nullptr; child = child->fts_link) child->fts_accpath = directory.fts_accpath;
  }
  // As in glibc, an instruction for the first child takes effect only after it has been returned once.
  return arrive_at_child(*first);
}

FTSENT* FtsWalk::advance() {
  forget_children();  // FTS_AGAIN may have found that their parent is a directory no more
  while (FTSENT* const sibling = state_.fts_cur->fts_link) {
    delete_entry(std::exchange(state_.fts_cur, sibling));
    if (sibling->fts_level == FTS_ROOTLEVEL) return arrive_at_root(*sibling);
    if (sibling->fts_instr == FTS_SKIP) continue;
    if (sibling->fts_instr == FTS_FOLLOW) {
      // glibc follows before it writes the path, so under FTS_NOCHDIR it examines the entry before this one.
      follow_link(*sibling);
      sibling->fts_instr = FTS_NOINSTR;
    }
    return arrive_at_child(*sibling);
  }

  FTSENT* const parent = state_.fts_cur->fts_parent;
  delete_entry(std::exchange(state_.fts_cur, parent));
  if (parent->fts_level != FTS_ROOTPARENTLEVEL) return ascend_to(*parent);
  delete_entry(std::exchange(state_.fts_cur, nullptr));
  errno = 0;  // tells the end from a failure
  return nullptr;
}

// Until now the root's name has been its whole path.
FTSENT* FtsWalk::arrive_at_root(FTSENT& root) {
  if (!change_to(state_.fts_rfd)) return stop();
  root.fts_pathlen = root.fts_namelen;
  root.fts_accpath = static_cast<char*>(std::memcpy(state_.fts_path, name_of(root), root.fts_pathlen + 1));
  if (const std::string_view path{state_.fts_path}; path != "/") {
    const size_t name_start = path.rfind('/') + 1;
    root.fts_namelen = static_cast<unsigned short>(path.size() - name_start);
    std::memcpy(name_of(root), path.data() + name_start, root.fts_namelen + 1);
  }
  state_.fts_dev = root.fts_dev;
  return &root;
}

FTSENT* FtsWalk::arrive_at_child(FTSENT& child) {
  write_path(child);
  return state_.fts_cur = &child;
}

FTSENT* FtsWalk::ascend_to(FTSENT& directory) {
  state_.fts_path[directory.fts_pathlen] = '\0';
  bool left = true;
  if (directory.fts_level == FTS_ROOTLEVEL || (directory.fts_flags & (FTS_SYMFOLLOW | FTS_DONTCHDIR)) == 0) {
    left = leave(directory);
  } else if ((directory.fts_flags & FTS_SYMFOLLOW) != 0) {
    left = change_to(directory.fts_symfd);
  }
  close_way_back(directory);
  if (!left) return stop();
  directory.fts_info = directory.fts_errno != 0 ? FTS_ERR : FTS_DP;
  return &directory;
}

// Listing a directory

FTSENT* FtsWalk::children(bool names_only) {
  errno = 0;  // tells an empty directory from a failure
  if (state_.fts_cur == nullptr || has(FTS_STOP)) return nullptr;
  FTSENT& entry = *state_.fts_cur;
  if (entry.fts_info == FTS_INIT) return entry.fts_link;
  if (entry.fts_info != FTS_D) return nullptr;

  forget_children();
  if (names_only) state_.fts_options |= FTS_NAMEONLY;
  // Listing a root ends in the directory of fts_open, which the caller may have left since.
  const bool must_return = entry.fts_level == FTS_ROOTLEVEL && entry.fts_accpath[0] != '/' && !has(FTS_NOCHDIR);
  const Descriptor here{must_return ? open_directory(AT_FDCWD, ".") : -1};
  if (must_return && !here) return nullptr;
  state_.fts_child = list(entry, names_only ? Purpose::kNames : Purpose::kPreview);
  return must_return && !change_to(here.get()) ? nullptr : state_.fts_child;
}

// Stays in the directory only if it returns children to descend to.
FTSENT* FtsWalk::list(FTSENT& directory, Purpose purpose) {
  const bool descending = purpose == Purpose::kDescend;
  Stream stream{::opendir(directory.fts_accpath)};
  if (!stream) {
    if (descending) {
      directory.fts_info = FTS_DNR;
      directory.fts_errno = errno;
    }
    return nullptr;
  }

  const long directories = expected_directories(directory, purpose);
  const bool must_enter = descending || directories != 0;
  const bool entered = must_enter && enter(directory, ::dirfd(stream.get()));
  EntryList entries;
  bool failed = false;
  if (must_enter && !entered) {  // it then passes for empty
    if (descending && directories != 0) directory.fts_errno = errno;
    directory.fts_flags |= FTS_DONTCHDIR;
  } else {
    failed = !read_entries(stream.get(), directory, directories, entries);
  }
  stream.reset();

  if (failed || (entered && (!descending || entries.empty()) && !leave(directory))) {
    directory.fts_info = FTS_ERR;
    return stop();
  }
  if (descending && entries.empty()) directory.fts_info = FTS_DP;
  return entries.release_sorted(state_.fts_compar);
}

// Examining children ends once this many have proved to be directories. Negative if it never does.
long FtsWalk::expected_directories(const FTSENT& directory, Purpose purpose) const {
  if (purpose == Purpose::kNames) return 0;
  if (!has(FTS_NOSTAT) || !has(FTS_PHYSICAL)) return -1;
  return static_cast<long>(directory.fts_nlink) - (has(FTS_SEEDOT) ? 0 : 2);
}

bool FtsWalk::read_entries(DIR* stream, FTSENT& directory, long directories_left, EntryList& entries) {
  const bool trust_types = has(FTS_NOSTAT) && has(FTS_PHYSICAL);
  const size_t slash = slash_position(directory);
  while (const dirent* const found = ::readdir(stream)) {
    const std::string_view name{found->d_name};
    if (!has(FTS_SEEDOT) && is_dot_or_dot_dot(name)) continue;
    const size_t path_length = slash + 1 + name.size();
    if (path_length >= kPathSize) {
      errno = ENAMETOOLONG;
      return false;
    }
    FTSENT* const child = new_entry(state_, &directory, name);
    if (child == nullptr) return false;
    entries.push_back(child);
    child->fts_pathlen = static_cast<unsigned short>(path_length);
    if (has(FTS_NOCHDIR)) {
      child->fts_accpath = state_.fts_path;
      write_path(*child);
    }

    const bool may_be_directory = !trust_types || found->d_type == DT_DIR || found->d_type == DT_UNKNOWN;
    const unsigned short info = directories_left != 0 && may_be_directory ? examine(*child, false) : FTS_NSOK;
    child->fts_info = info;
    if (directories_left > 0 && (info == FTS_D || info == FTS_DC || info == FTS_DOT)) --directories_left;
  }
  // Callers see that glibc leaves a slash on the path of a directory with children, and takes it off an empty one.
  if (has(FTS_NOCHDIR)) state_.fts_path[entries.empty() ? slash : slash + 1] = '\0';
  return true;
}

void FtsWalk::forget_children() { delete_list(std::exchange(state_.fts_child, nullptr)); }

// Changing the working directory

bool FtsWalk::change_to(int fd) const { return has(FTS_NOCHDIR) || ::fchdir(fd) == 0; }

// Refuses a directory other than the one that was examined, so that a rename cannot lead the walk out of its tree.
bool FtsWalk::enter(const FTSENT& directory, int fd) const {
  if (has(FTS_NOCHDIR)) return true;
  struct stat status {};
  if (::fstatat(fd, "", &status, AT_EMPTY_PATH) != 0) return false;
  if (status.st_dev == directory.fts_dev && status.st_ino == directory.fts_ino) return change_to(fd);
  errno = ENOENT;
  return false;
}

bool FtsWalk::enter(const FTSENT& directory, const char* path) const {
  if (has(FTS_NOCHDIR)) return true;
  const Descriptor opened{open_directory(AT_FDCWD, path)};
  return opened && enter(directory, opened.get());
}

bool FtsWalk::leave(const FTSENT& directory) const {
  return directory.fts_level == FTS_ROOTLEVEL ? change_to(state_.fts_rfd) : enter(*directory.fts_parent, "..");
}

}  // namespace sea::preload::composite
