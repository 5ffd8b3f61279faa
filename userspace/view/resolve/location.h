// Follows a path as the kernel would, one component at a time, across the job's files and the base.
#pragma once

#include "support/pooled.h"
#include "view/resolve/container.h"
#include "view/resolve/metadata_cache.h"

namespace sea::view {

class Shortcut;
struct Waypoint;

enum class Follow : uint8_t {
  no,  // a last symbolic link is the subject, unless a slash comes after it
  yes,
  never,  // the name itself is the subject, as for mkdir, unlink and rename
};

enum class Last : uint8_t { name, dot, dot_dot, root };

// As a path, the directory descriptor itself. Unlike ".", it needs no permission to search.
inline constexpr std::array<char, 1> kItself{};

class Location {
 public:
  Location(Table& table, At given, Follow follow, bool recheck = false, bool may_guess = false);
  Location(const Location&) = delete;
  Location& operator=(const Location&) = delete;
  ~Location();

  // The path as the kernel should get it: for one that is not managed, and for one where it agrees with us.
  [[nodiscard]] At for_kernel() const { return kernel_agrees || managed ? given_ : At{AT_FDCWD, outside_.c_str()}; }
  // Whether this is a base's root, or a directory above one.
  [[nodiscard]] bool holds_a_base() const;
  // The job is about to move or remove it. True if it holds software trees, so that the path must be resolved again.
  bool retire_trees();
  // Whether the path ends at a container's bind of a part of a base.
  [[nodiscard]] bool is_mount_point() const { return managed && last == Last::root && !holds_a_base(); }
  // Whether a running container has this directory, or something in it, bound.
  [[nodiscard]] bool is_bound() const;
  // Whether nothing has changed here since the path was followed. Call under the lock.
  [[nodiscard]] bool still_holds() const;
  // Whether too little was asked of the base for a change to be made in the table alone. Call under the lock.
  [[nodiscard]] bool is_unverified() const {
    return is_guessed || (fresh.is_light && table.state().distrust_before >= fresh.call_start);
  }
  // For a path that is not managed: the device of the directory that holds it, or 0 if that is not known.
  uint64_t outside_device();
  // Whether it is a file in another node's tier. It then has no entry here.
  [[nodiscard]] bool is_remote() const { return whereabouts.place == Whereabouts::elsewhere; }
  [[nodiscard]] bool has_followed_link() const { return links_ > 0; }
  [[nodiscard]] std::string_view name() const { return name_; }
  // The job is being told that there is nothing at this path.
  void note_missing() const;

  Table& table;
  Result error;
  bool managed = false;
  bool kernel_agrees = true;   // it would reach the same place from the path as given
  bool met_a_base = false;     // on the way, wherever the path ends
  bool through_mount = false;  // the way led into or out of the mount directory
  bool read_only = false;      // a container has it so, by this path
  bool trailing_slash = false;
  // The last name was taken to be free with no look, since making it on the base looks anyway. Whoever has the base's
  // answer clears this. Otherwise a failure is tried again, with a look.
  bool is_guessed = false;
  bool is_held = false;         // by this node: see view/peers.h
  bool is_needed_here = false;  // it is remote, and the call cannot be made until this node has taken it
  Whereabouts whereabouts{};
  Last last = Last::name;
  // The way led through a link in /proc to a placeholder: some process's descriptor of this number, or its AT_FDCWD.
  std::optional<int> placeholder_link;
  Freshness fresh;
  Handle<Entry> parent;  // null unless `last` is a name
  Node node;
  Handle<Entry> first_dirty;  // the first directory or link on the way that the base lacks

 private:
  enum class Walk : uint8_t { on, done };
  static constexpr size_t kPendingBytes = PATH_MAX + 1024;

  std::optional<Shortcut> take_shortcut();
  [[nodiscard]] Waypoint waypoint() const;
  void walk(Follow follow);
  [[nodiscard]] bool is_shown_read_only() const;
  Walk start();
  Walk find_start();
  Result arrive();
  Walk step_outside(std::string_view name, bool follow_link);
  Walk step_inside(std::string_view name, bool is_last, bool follow_link);
  bool guess_free(std::string_view name);
  Walk enter_mount();
  void leave_bind_if_at_top();
  Walk follow_magic_link(std::string_view target);
  Walk go_up();
  Walk enter_link(size_t length);
  Walk leave(Ref<Entry> entry);
  Walk give_up_outside();
  Walk fail(Result code);
  char* room_for_link();
  char* pending();
  [[nodiscard]] size_t link_room() const;

  At given_;
  std::string_view rest_;
  std::string_view name_;
  Handle<Entry> directory_;   // where the walk is; null while it is outside every base
  std::optional<Bind> bind_;  // by which the walk came into the base
  int links_ = 0;
  bool may_guess_ = false;
  bool over_ = false;          // the run is, and only its mount directory is left to translate
  bool by_base_path_ = false;  // so ".." from its root leads to its own parent, and not to the mount directory's
  bool walked_ = false;        // `outside_` is the whole canonical path
  Pooled<PathText> outside_buffer_;
  PathText& outside_ = *outside_buffer_;
  // Taken once a link is met. `rest_` is then kept at its end.
  std::optional<Pooled<std::array<char, kPendingBytes>>> pending_;
};

// Whether a path has lately been found to lead the kernel to a place outside the view. False if that is not known.
bool is_known_outside(const Table& table, const char* path, Follow follow);

// The tries that one call takes.
class Attempts {
 public:
  [[nodiscard]] bool is_first() const { return is_first_; }
  [[nodiscard]] bool must_recheck() const { return rechecks_ > 0; }
  // The job's answer, or nothing if the call must be tried again.
  std::optional<long> conclude(Table& table, Result result);
  std::optional<long> conclude(Location& at, Follow follow, Result result);

 private:
  bool is_first_ = true;
  int rechecks_ = 0;
  int requests_ = 0;
};

// Resolves a path and hands it to `use`, as often as other threads and nodes make that necessary.
//
// This and the layers above it are inlined. A system call leaves the processor unable to predict returns, so each
// frame between the job and the kernel costs as much as a name in the path.
template <class Use>
[[gnu::always_inline]] inline long with_location(Table& table, At path, Follow follow, const Use& use) {
  for (Attempts attempts;;) {
    Location at{table, path, follow, attempts.must_recheck(), follow == Follow::never && attempts.is_first()};
    const Result result = at.error != 0 ? at.error : Result{use(at)};
    if (result.succeeded() && table.settings().company != Company::peers) return result.answer_or(0);
    if (const std::optional<long> answer = attempts.conclude(at, follow, result)) return *answer;
  }
}
long with_locations(Table& table, At first, Follow follow_first, At second,
                    FunctionRef<Result(Location&, Location&)> use);

inline TierPath tier_path(const Location& at) {
  return path_in_tier(at.table, at.node.local, at.node.tier, at.node.kind);
}

// The path by which to open a tier's file for the job, so that its descriptor is as read-only as the job's own path.
const char* for_job(const Location& at, TierPath&& path);

// Calls `use` with a path that leads the kernel to a managed location on the base. For a remote file it
// fails instead, and with_location() then takes the file and tries again.
long on_base(Location& location, FunctionRef<long(At)> use);
// The same with a single path, for calls that take no directory.
long on_base_whole(Location& location, FunctionRef<long(const char*)> use);

// Comes after anything that may have changed the working directory.
void forget_working_directory();

// The directory that `dir` stands in for, if it is a placeholder. `dir` may be AT_FDCWD.
Handle<Entry> placeholder_entry(Table& table, int dir);
bool is_in_a_tier(const Table& table, std::string_view path);
// The local file or placeholder at this path in a tier, if it is one.
Handle<Local> local_at_path(const Table& table, std::string_view path);
// The view's path for one in a tier. False if it is not a live local file or placeholder.
bool path_in_view(Table& table, std::string_view tier_path, PathText& out);
// Replaces a path in a tier with the view's, and leaves any other as it is. False if the tier's file has been removed.
bool show_in_view(Table& table, PathText& path);

}  // namespace sea::view
