#include "view/resolve/location.h"

#include <algorithm>
#include <utility>

#include "support/container_paths.h"
#include "table/areas.h"
#include "table/inode_map.h"
#include "view/lookup_history.h"
#include "view/migration/descriptor_swap.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"
#include "view/resolve/mount.h"
#include "view/resolve/roots.h"
#include "view/resolve/shortcut.h"
#include "view/space.h"
#include "view/usage.h"
#include "view/wiped_tier.h"

namespace sea::view {
namespace {

constexpr int kMostLinks = 40;  // as in the kernel

// Remembers, for about a second, facts about paths outside the bases. One word for each, so that threads and signal
// handlers can share it.
class PlainPaths {
 public:
  enum Fact : uint8_t {
    is_no_link,
    stays_outside,           // the kernel can be given the path, if the call does not follow a last link
    stays_outside_followed,  // ... or if it does
  };

  PlainPaths(const Table& table, Freshness fresh, std::string_view path, Fact fact) {
    const uint64_t changes = table.header().outside_changes.load(std::memory_order_relaxed);  // a hint of its own
    const uint64_t epoch =
        fresh.since == fresh.call_start ? fresh.since : (fresh.call_start >> 30) + table.state().distrust_before;
    const uint64_t hash = hash_path(path) + fact;
    slot_ = &slots_[hash % slots_.size()];
    key_ = hash + (epoch + (changes << 40) + (uint64_t{table.settings().root_count} << 56)) * 0x9e3779b97f4a7c15;
  }
  [[nodiscard]] bool known() const {
    return has_any_.load(std::memory_order_relaxed) && slot_->load(std::memory_order_relaxed) == key_;
  }
  void remember() {
    slot_->store(key_, std::memory_order_relaxed);
    has_any_.store(true, std::memory_order_relaxed);
  }

 private:
  static inline constinit std::atomic<bool> has_any_{false};  // a page that is read before it is written faults twice
  static inline constinit std::array<std::atomic<uint64_t>, 256> slots_{};
  std::atomic<uint64_t>* slot_;
  uint64_t key_;
};

// Where this thread last found the working directory. It expires, in case something has changed it behind libc's back.
struct KnownDirectory {
  static constexpr Nanoseconds kLife = 10 * kMillisecond;
  Handle<Entry> directory;
  Nanoseconds found_at = 0;
  uint32_t changes = 0;
  bool kernel_agrees = false;
  bool kept = false;
};
constinit thread_local KnownDirectory known_directory;
constinit std::atomic<uint32_t> directory_changes{0};

bool only_slashes(std::string_view text) { return text.find_first_not_of('/') == std::string_view::npos; }

bool is_mount(const Table& table, std::string_view path) {
  const Bytes mount = table.settings().mount;
  return mount.size == path.size() && table[mount] == path;
}

bool is_placeholders_directory(const Table& table, std::string_view path) {
  const size_t size = path.size() - kPlaceholdersName.size();
  return path.ends_with(kPlaceholdersName) && path_on_node(before(path, size)) == table[table.settings().tiers[0].path];
}

// /proc/self and its kin are ordinary links. Those deeper in /proc lead to an inode, whatever they say.
bool is_magic_link(std::string_view path) { return starts_with(path, "/proc/") && path.rfind('/') > 5; }

bool directory_path(int dir, PathText& out) {
  const long size = dir == AT_FDCWD
                        ? sys::call(SYS_getcwd, out.data(), PathText::capacity()) - 1
                        : sys::readlink(AT_FDCWD, descriptor_path(dir).c_str(), out.data(), PathText::capacity());
  const bool usable = size > 0 && static_cast<size_t>(size) < PathText::capacity() && out.data()[0] == '/';
  out.resize(usable && size > 1 ? size : 0);  // the root is the empty path
  return usable;
}

// For a directory whose path the kernel will not give: too deep, deleted, or with no /proc to ask.
Handle<Entry> directory_by_identity(Table& table, int dir) {
  struct stat status {};
  if (sys::fstat(dir, status) != 0 || !S_ISDIR(status.st_mode)) return {};
  return table.read([&] {
    const Ref<Local> local = local_at(table, Identity::of(status));
    return local ? table.handle(table[local].first_name) : table[find_mapping(table, Identity::of(status))].entry;
  });
}

Handle<Entry> name_of(Table& table, Handle<Local> local) {
  return table.read([&] { return table.alive(local) ? table.handle(table[local.ref].first_name) : Handle<Entry>{}; });
}

Handle<Entry> directory_for(Table& table, Handle<Local> placeholder) {
  return table[placeholder.ref].kind == Kind::directory ? name_of(table, placeholder) : Handle<Entry>{};
}

PlainPaths whole_path(const Table& table, Freshness fresh, std::string_view path, Follow follow) {
  return {table, fresh, path, follow == Follow::yes ? PlainPaths::stays_outside_followed : PlainPaths::stays_outside};
}

}  // namespace

Location::Location(Table& run, At given, Follow follow, bool recheck, bool may_guess)
    : table{run}, given_{given}, may_guess_{may_guess} {
  if (given.path == nullptr || (given.path[0] == '\0' && given.path != kItself.data())) return;
  rest_ = {given.path, strnlen(given.path, PATH_MAX)};
  if (rest_.size() == PATH_MAX) return;
  fresh = Freshness::of(table, recheck);
  if (start() == Walk::on) walk(follow);
  const bool is_tallied =
      !managed && table.settings().other_mount_count != 0 && note_call_outside(table, outside_.view());
  if (!managed && !is_tallied && walked_ && kernel_agrees && !met_a_base && links_ == 0 && given.path[0] == '/' &&
      follow != Follow::never && own_container() == nullptr)
    whole_path(table, fresh, given.path, follow).remember();
  if (managed && own_container() != nullptr && own_container()->has_read_only) read_only = is_shown_read_only();
}

Location::~Location() = default;

// Skips to the last name if it can. Otherwise gives the shortcut that this walk may leave for the next, if any.
[[gnu::flatten]] std::optional<Shortcut> Location::take_shortcut() {
  const size_t way = rest_.rfind('/');
  if (way == std::string_view::npos || way + 1 == rest_.size() || (!directory_ && rest_[0] != '/') || over_ ||
      fresh.since == fresh.call_start || own_container() != nullptr || has_peers(table))
    return {};
  const Shortcut shortcut{table, fresh.call_start, waypoint(), before(rest_, way)};
  const bool is_taken = shortcut.take([&](const Waypoint& end) {
    rest_ = after(rest_, way);
    directory_ = end.directory;
    first_dirty = end.first_dirty;
    kernel_agrees = end.kernel_agrees;
    through_mount = end.through_mount;
    by_base_path_ = end.by_base_path;
  });
  return is_taken ? std::nullopt : std::optional{shortcut};
}

Waypoint Location::waypoint() const { return {directory_, first_dirty, kernel_agrees, through_mount, by_base_path_}; }

void Location::walk(Follow follow) {
  const std::optional<Shortcut> shortcut = take_shortcut();
  for (std::string_view name = take_component(rest_); !name.empty(); name = take_component(rest_)) {
    const bool is_last = only_slashes(rest_);
    // A link can change with nothing to show for it in the table.
    if (is_last && shortcut && directory_ && links_ == 0) shortcut->remember(waypoint());
    const bool slash = is_last && !rest_.empty();
    const bool follow_link = !is_last || follow == Follow::yes || (slash && follow == Follow::no);
    trailing_slash = slash;
    last = name == "." ? Last::dot : name == ".." ? Last::dot_dot : Last::root;
    met_a_base |= static_cast<bool>(directory_);
    const Walk step = directory_ ? step_inside(name, is_last, follow_link) : step_outside(name, follow_link);
    if (step == Walk::done) return;
  }
  walked_ = true;
  if (!directory_) {
    if (!kernel_agrees && (trailing_slash || outside_.size() == 0)) outside_ << "/";
    return;
  }
  managed = true;
  if (given_.path == kItself.data()) kernel_agrees = false;
  node = table.read([&] { return is_live_directory(table, directory_) ? Node::of(table, directory_.ref) : Node{}; });
  if (node.kind != Kind::directory) error = -ENOENT;
}

bool Location::is_shown_read_only() const {
  const Pooled<PathText> real;
  table.read(
      [&] { return path_of(table, (parent ? parent : node.entry).ref, parent ? name_ : "", From::root, *real), 0; });
  if (!bind_ || !is_within(real->view(), bind_->real)) return is_read_only_in_container(table, real->view());
  const Pooled<PathText> shown;
  return is_read_only_in_container(table, (*shown << bind_->shown << after(real->view(), bind_->real.size())).view());
}

Location::Walk Location::start() {
  if (given_.dir != AT_FDCWD || starts_with(rest_, "/") || fresh.since == fresh.call_start) return find_start();
  const KnownDirectory known = known_directory;
  const uint32_t changes = directory_changes;
  const bool recent = known.changes == changes && fresh.call_start - known.found_at < KnownDirectory::kLife &&
                      known.found_at > table.state().distrust_before;
  if (recent && known.kept && table.read([&] { return is_live_directory(table, known.directory); })) {
    directory_ = known.directory;
    kernel_agrees = known.kernel_agrees;
    return Walk::on;
  }
  const Walk step = find_start();
  // Keeping it costs a system call, which pays only for a thread that is busy with paths.
  known_directory = {directory_, fresh.call_start, changes, kernel_agrees,
                     recent && step == Walk::on && directory_ && !bind_ && owns_process_state(false)};
  return step;
}

Location::Walk Location::find_start() {
  over_ = table.state().phase == Phase::over;
  if (starts_with(rest_, "/")) return over_ && table.settings().mount.size == 0 ? Walk::done : Walk::on;
  if (!directory_path(given_.dir, outside_)) {
    directory_ = directory_by_identity(table, given_.dir);
    if (!directory_) return Walk::done;
    kernel_agrees = false;
  } else if (const Handle<Local> placeholder = local_at_path(table, outside_.view())) {
    directory_ = directory_for(table, placeholder);
    if (!directory_) return Walk::done;  // removed or not a directory, and the kernel knows it
    kernel_agrees = false;
  } else if (over_) {
    return Walk::done;
  } else if (const Result code = arrive()) {
    if (rest_ == "." || rest_.empty()) return Walk::done;
    // The directory may have been renamed since the kernel gave its path.
    const uint64_t asked = hash_bytes(outside_.view(), 0);
    const bool moved = directory_path(given_.dir, outside_) && hash_bytes(outside_.view(), 0) != asked;
    return fail(moved ? kRetry : code == -ENOENT && fresh.since < fresh.call_start ? kRecheck : code);
  }
  if (!over_) return Walk::on;
  leave(directory_.ref);
  return give_up_outside();
}

// Enters the base if the canonical path in `outside_` lies in one.
Result Location::arrive() {
  directory_ = {};
  if (over_) return 0;
  const Base* base = base_holding(table, outside_.view());
  bind_ = base == nullptr && own_container() != nullptr ? bind_holding(table, outside_.view()) : std::nullopt;
  if (bind_) base = base_holding(table, bind_->real);
  const Bytes mount = table.settings().mount;
  const size_t root_size = bind_ ? bind_->shown.size() : base != nullptr ? base->path.size : mount.size;
  if (base == nullptr) {
    if (mount.size == 0 || !is_within(outside_.view(), table[mount])) return 0;
    base = table.settings().bases.data();
    kernel_agrees = false;
    through_mount = true;
  }
  Handle<Entry> directory = base->root;
  std::string_view below = after(outside_.view(), root_size);
  std::string_view above = bind_ ? after(bind_->real, base->path.size) : std::string_view{};
  const auto next_name = [&] { return take_component(only_slashes(above) ? below : above); };
  for (std::string_view name = next_name(); !name.empty(); name = next_name()) {
    // The kernel vouches for these directories, so neither their age nor their permissions matter.
    Node found = table.read([&] {
      const Ref<Entry> entry = find(table, directory.ref, name);
      return table.alive(directory) && !table[entry].lock.is_held_by_job() ? Node::of(table, entry) : Node{};
    });
    if (found.kind != Kind::directory && !found.foreign) {
      const Result code = look_up(table, directory, name, fresh, found);
      if (code == -EACCES) return 0;  // left to the kernel, which need not search that far up
      if (code != 0) return code;
    }
    if (found.foreign) return 0;
    if (bind_ && found.kind == Kind::file) return 0;  // a single file is bound, and the kernel has it
    if (found.kind != Kind::directory) return found.kind == Kind::none ? -ENOENT : -ENOTDIR;
    directory = found.entry;
  }
  directory_ = directory;
  return 0;
}

Location::Walk Location::step_outside(std::string_view name, bool follow_link) {
  if (name == ".") return Walk::on;
  if (name == "..") return go_up();
  const size_t parent_size = outside_.size();
  outside_ << "/" << name;
  if (outside_.overflowed()) return kernel_agrees ? Walk::done : fail(-ENAMETOOLONG);
  if ((table.settings().root_sizes & size_bit(outside_.view())) != 0) {
    if (!over_ && (directory_ = base_rooted_at(table, outside_.view()))) {
      by_base_path_ = true;
      return Walk::on;
    }
    if (is_mount(table, outside_.view())) return enter_mount();
  }
  if (own_container() != nullptr && !over_ && bind_holding(table, outside_.view())) {
    const Result code = arrive();
    if (code != 0 || directory_) return code == 0 ? Walk::on : fail(code);
  }
  if (is_placeholders_directory(table, outside_.view())) {
    // A placeholder's descriptor means a directory of the view, so a job that walks the tier must not get one.
    outside_.resize(outside_.size() - kPlaceholdersName.size());
    outside_ << kEmptyName;
    kernel_agrees = false;
    return Walk::on;
  }
  if (!follow_link) return Walk::on;

  PlainPaths plain{table, fresh, outside_.view(), PlainPaths::is_no_link};
  if (plain.known()) return Walk::on;
  char* target = pending();  // most names are no link, and then its pages are never touched
  const long length = sys::readlink(AT_FDCWD, outside_.c_str(), target, link_room());
  if (length == -EINVAL) {
    plain.remember();
    return Walk::on;
  }
  if (length <= 0) return give_up_outside();
  room_for_link();
  if (is_magic_link(outside_.view())) return follow_magic_link({target, static_cast<size_t>(length)});
  outside_.resize(parent_size);
  return enter_link(length);
}

Location::Walk Location::enter_mount() {
  const Base& base = table.settings().bases[0];
  kernel_agrees = by_base_path_ = false;
  through_mount = true;
  if (over_) return leave(base.root.ref);
  directory_ = base.root;
  return Walk::on;
}

Location::Walk Location::follow_magic_link(std::string_view target) {
  Handle<Entry> entry = name_of(table, local_at_path(table, target));
  if (struct stat copy{};
      !entry && has_peers(table) && is_in_a_tier(table, target) && sys::stat(AT_FDCWD, outside_.c_str(), copy, 0) == 0)
    entry = name_of_copy(table, Identity::of(copy));
  if (entry) {
    std::string_view link = last_component(outside_.view());
    if (table[entry.ref].directory) placeholder_link = link == "cwd" ? AT_FDCWD : static_cast<int>(take_number(link));
    PathText& path = outside_;
    table.read([&] {
      path_of(table, entry.ref, {}, From::root, path);
      return 0;
    });
    kernel_agrees = false;
    if (path.overflowed() || path.size() >= link_room()) return fail(-ENAMETOOLONG);
    std::memcpy(pending(), path.c_str(), path.size());
    return enter_link(path.size());
  }
  struct stat status {};
  const bool is_directory =
      target[0] == '/' && sys::stat(AT_FDCWD, outside_.c_str(), status, 0) == 0 && S_ISDIR(status.st_mode);
  const bool deleted = target.size() > kDeleted.size() && after(target, target.size() - kDeleted.size()) == kDeleted;
  return is_directory && !deleted ? enter_link(target.size()) : give_up_outside();
}

Location::Walk Location::step_inside(std::string_view name, bool is_last, bool follow_link) {
  if (name == "." || name == "..") {
    const bool denied = table.read([&] {
      const Directory& directory = directory_of(table, directory_.ref);
      return directory.examined_at != 0 && !directory.searchable;
    });
    if (denied) return fail(-EACCES);
    return name == "." ? Walk::on : go_up();
  }
  if (name.size() > NAME_MAX) return fail(-ENAMETOOLONG);
  is_guessed = is_last && may_guess_ && fresh.is_light && !has_peers(table) && guess_free(name);
  if (const Result code = is_guessed         ? 0
                          : has_peers(table) ? look_among_peers(*this, directory_, name)
                                             : look_up(table, directory_, name, fresh, node))
    return fail(code);
  if (node.foreign) return leave(node.entry.ref);
  if (node.in_tier && !first_dirty && (!is_last || (node.kind == Kind::symlink && follow_link))) {
    if (table[node.local.ref].is_dirty()) first_dirty = node.entry;
  }

  if (node.kind == Kind::symlink && follow_link) {
    char* target = room_for_link();
    long length = 0;
    if (node.local) {
      kernel_agrees = false;
      length =
          sys::readlink(AT_FDCWD, path_in_tier(table, node.local, node.tier, node.kind).c_str(), target, link_room());
    } else {
      by_base_path_ |=
          !table[node.entry.ref].origin.is_created();  // whoever made the link did not see the mount directory
      const BasePath path{table, node.entry};
      length = path.error() != 0 ? path.error() : sys::readlink(path.at().dir, path.at().path, target, link_room());
    }
    if (const Result code = length == -ENOENT ? fall_back_if_wiped(*this) : 0) return fail(code);
    if (length == -ENOENT || length == -EINVAL) return fail(kRecheck);
    return length > 0 ? enter_link(length) : fail(static_cast<int>(length));
  }
  if (is_last || node.kind == Kind::none) name_ = name;
  if (is_last) {
    managed = true;
    last = Last::name;
    parent = directory_;
    return Walk::done;
  }
  if (node.kind != Kind::directory) return fail(node.kind == Kind::none ? -ENOENT : -ENOTDIR);
  if (node.in_tier) kernel_agrees = false;
  directory_ = node.entry;
  return Walk::on;
}

// A rule that keeps a name off the base applies only if the base did not have it, so that has to be known.
bool Location::guess_free(std::string_view name) {
  return !has_packs(table) && table.read([&] {
    const Ref<Entry> ref = find(table, directory_.ref, name);
    const Entry& entry = table[ref];
    node = Node::of(table, ref);
    return is_live_directory(table, directory_) && !entry.may_be_on_base() && !entry.local && !entry.directory &&
           !entry.lock.is_held() && !node.foreign && !stays_local(action_at(table, directory_.ref, name));
  });
}

void Location::leave_bind_if_at_top() {
  table.read([&] { return path_of(table, directory_.ref, {}, From::root, outside_), 0; });
  if (outside_.view() != bind_->real) return;
  outside_.clear();
  outside_ << bind_->shown;
  directory_ = {};
  node = {};
}

Location::Walk Location::go_up() {
  if (directory_ && bind_) leave_bind_if_at_top();
  if (directory_) {
    const auto [alive, above] = table.read([&] {
      return std::pair{table.alive(directory_), table.handle(table[directory_.ref].parent)};
    });
    if (!alive) return fail(-ENOENT);
    if (above) {
      directory_ = above;
      return Walk::on;
    }
    leave(directory_.ref);
    if (!by_base_path_ && show_in_mount(table, outside_)) {
      kernel_agrees = false;
      through_mount = true;
    }
  }
  if (outside_.size() > 0) outside_.resize(outside_.view().rfind('/'));
  const Result code = arrive();
  return code == 0 ? Walk::on : fail(code);
}

char* Location::pending() { return (pending_ ? *pending_ : pending_.emplace())->data(); }

// Moves the rest of the path to the end of `pending_`, and returns its start, where a link's target can go.
char* Location::room_for_link() {
  char* end = pending() + kPendingBytes;
  if (rest_.data() + rest_.size() != end) {
    std::memcpy(end - rest_.size(), rest_.data(), rest_.size());
    rest_ = {end - rest_.size(), rest_.size()};
  }
  return pending();
}

size_t Location::link_room() const { return kPendingBytes - rest_.size(); }

Location::Walk Location::enter_link(size_t length) {
  const bool cut_short = length >= link_room();
  if (cut_short || ++links_ > kMostLinks) {
    return kernel_agrees && !directory_ ? Walk::done : fail(cut_short ? -ENAMETOOLONG : -ELOOP);
  }
  char* start = pending() + link_room() - length;
  std::memmove(start, pending(), length);
  rest_ = {start, length + rest_.size()};
  last = Last::root;
  if (start[0] == '/') {
    directory_ = {};
    bind_.reset();
    outside_.clear();
  }
  return Walk::on;
}

Location::Walk Location::leave(Ref<Entry> entry) {
  table.read([&] {
    path_of(table, entry, {}, From::root, outside_);
    return 0;
  });
  directory_ = {};
  node = {};
  return outside_.overflowed() ? fail(-ENAMETOOLONG) : Walk::on;
}

// Leaves the rest of the path to the kernel.
Location::Walk Location::give_up_outside() {
  if (kernel_agrees) return Walk::done;
  if (!rest_.empty() && rest_[0] != '/') outside_ << "/";
  outside_ << rest_;
  return outside_.overflowed() ? fail(-ENAMETOOLONG) : Walk::done;
}

Location::Walk Location::fail(Result code) {
  error = code;
  managed = true;
  return Walk::done;
}

void Location::note_missing() const {
  if (name_.empty()) return;
  note_miss(table, name_);
  if (!only_slashes(rest_)) note_miss(table, last_component(rest_));
}

bool Location::holds_a_base() const {
  if (managed) return last == Last::root && !table[node.entry.ref].parent;
  return walked_ && last == Last::root && has_root_within(table, outside_.view());
}

bool Location::retire_trees() {
  if (!holds_a_base()) return false;
  if (!managed) return retire_trees_within(table, outside_.view());
  const Base& root = table.settings().bases[table.read([&] { return base_of(table, node.entry.ref); })];
  return retire_trees_within(table, table[root.path]);
}

bool Location::is_bound() const {
  if (!managed || node.kind != Kind::directory || table.header().containers_entered == 0) return false;
  const Pooled<PathText> path;
  table.read([&] { return path_of(table, node.entry.ref, {}, From::root, *path), 0; });
  return holds_source_of_bind(table, path->view());
}

uint64_t Location::outside_device() {
  if (!walked_ || last != Last::root || outside_.size() == 0) return 0;
  char& cut = outside_.data()[outside_.view().rfind('/', outside_.size() - 2) + 1];
  const char saved = std::exchange(cut, '\0');
  struct stat status {};
  const int code = sys::stat(AT_FDCWD, outside_.c_str(), status, 0);
  cut = saved;
  return code == 0 ? status.st_dev : 0;
}

bool Location::still_holds() const {
  if (!parent) return is_live_directory(table, node.entry);
  if (is_held && !holds(table, parent.ref, name_)) return false;
  return is_live_directory(table, parent) && Node::of(table, find(table, parent.ref, name_)).same_as(node);
}

bool is_known_outside(const Table& table, const char* path, Follow follow) {
  if (path == nullptr || path[0] != '/' || follow == Follow::never) return false;
  return whole_path(table, Freshness::of(table, false), {path, strnlen(path, PATH_MAX)}, follow).known();
}

std::optional<long> Attempts::conclude(Table& table, Result result) {
  constexpr int kMostRechecks = 3;
  is_first_ = false;
  if (result != kRetry && has_peers(table)) end_call_among_peers(table);
  if (result == kRecheck) {
    if (++rechecks_ > kMostRechecks) return -ENOENT;
  } else if (result == kTableFull) {
    if (!request_table_space(table, requests_++)) return -ENOSPC;
  } else if (result != kRetry) {
    return result.answer_or(-EIO);
  }
  return {};
}

std::optional<long> Attempts::conclude(Location& at, Follow follow, Result result) {
  if (at.is_needed_here) return conclude(at.table, hold(at, Purpose::change));
  if (at.is_guessed && !result.succeeded()) return conclude(at.table, kRetry);
  if (result == -ENOENT && follow != Follow::never) at.note_missing();
  return conclude(at.table, result);
}

long with_locations(Table& table, At first, Follow follow_first, At second,
                    FunctionRef<Result(Location&, Location&)> use) {
  bool may_guess = true;
  const auto attempt = [&](bool recheck) -> Result {
    Location from{table, first, follow_first, recheck};
    if (from.error != 0) return from.error;
    Location to{table, second, Follow::never, recheck, std::exchange(may_guess, false)};
    // The kernel will not rename or link from one bind to another.
    if (own_container() != nullptr && from.managed && to.managed) from.kernel_agrees = to.kernel_agrees = false;
    if (to.error == 0 && from.read_only && !to.read_only) return -EXDEV;
    // link finds its source before it looks at the second path. rename does not.
    if (to.error != 0 && follow_first != Follow::never && from.managed && from.node.kind == Kind::none) return -ENOENT;
    const Result result = to.error != 0 ? to.error : use(from, to);
    return to.is_guessed && !result.succeeded() ? kRetry : result;
  };
  for (Attempts attempts;;) {
    if (const std::optional<long> answer = attempts.conclude(table, attempt(attempts.must_recheck()))) return *answer;
  }
}

const char* for_job(const Location& at, TierPath&& path) {
  if (at.read_only) path = TierPath{kReadOnlyPrefix} << path_on_node(path.view());
  return path.c_str();
}

long on_base(Location& location, FunctionRef<long(At)> use) {
  if (location.is_remote()) return location.is_needed_here = true, -EIO;
  if (location.kernel_agrees || !location.managed) return use(location.for_kernel());
  const BasePath path{location.table, location.parent ? location.parent : location.node.entry, location.name()};
  return path.error() != 0 ? path.error() : use(path.at());
}

long on_base_whole(Location& location, FunctionRef<long(const char*)> use) {
  if (location.is_remote()) return location.is_needed_here = true, -EIO;
  const At given = location.for_kernel();
  if (location.kernel_agrees && (given.dir == AT_FDCWD || given.path[0] == '/')) return use(given.path);
  BasePath path{location.table, location.parent ? location.parent : location.node.entry, location.name()};
  return path.error() != 0 ? path.error() : use(path.whole());
}

void forget_working_directory() { ++directory_changes; }

Handle<Entry> placeholder_entry(Table& table, int dir) {
  Text<TierPath::capacity()> path;
  const long size = dir == AT_FDCWD
                        ? sys::call(SYS_getcwd, path.data(), path.capacity()) - 1
                        : sys::readlink(AT_FDCWD, descriptor_path(dir).c_str(), path.data(), path.capacity() - 1);
  if (size > 0) return directory_for(table, local_at_path(table, {path.data(), static_cast<size_t>(size)}));
  // The kernel gives no path for it once the run is over and its tier is gone.
  const Handle<Entry> entry = size == -ENOENT - 1 ? directory_by_identity(table, dir) : Handle<Entry>{};
  return entry && table[entry.ref].local ? entry : Handle<Entry>{};
}

bool is_in_a_tier(const Table& table, std::string_view path) {
  const Settings& settings = table.settings();
  return std::any_of(settings.tiers.begin(), settings.tiers.begin() + settings.tier_count,
                     [&](const Tier& tier) { return is_within(path_on_node(path), table[tier.path]); });
}

Handle<Local> local_at_path(const Table& table, std::string_view path) {
  const Settings& settings = table.settings();
  path = path_on_node(path);
  for (size_t index = 0; index < settings.tier_count; ++index) {
    if (!is_within(path, table[settings.tiers[index].path])) continue;
    std::string_view rest = after(path, settings.tiers[index].path.size);
    take_component(rest);
    std::string_view name = take_component(rest);
    const auto cell = static_cast<uint32_t>(take_number(name, 16));
    if (!rest.empty() || !starts_with(name, "-")) return {};
    name = after(name, 1);
    return {{cell}, static_cast<uint32_t>(take_number(name, 16))};
  }
  return {};
}

bool path_in_view(Table& table, std::string_view tier_path, PathText& out) {
  const Handle<Local> local = local_at_path(table, tier_path);
  return local && table.read([&] {
    if (table.alive(local)) path_of(table, table[local.ref].first_name, {}, From::root, out);
    return table.alive(local);
  });
}

bool show_in_view(Table& table, PathText& path) {
  if (!is_in_a_tier(table, path.view())) return true;
  const Pooled<PathText> shown;
  if (!path_in_view(table, path.view(), *shown)) return false;
  path = *shown;
  return true;
}

}  // namespace sea::view
