#include "run/tiers/run_directory.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>
#include "intercept/programs/program.h"

#include <linux/magic.h>
#include <algorithm>
#include <bit>
#include <filesystem>
#include <set>

#include <future>
#include "launch/node.h"
#include "support/error.h"
#include "support/files.h"
#include "support/processes.h"
#include "support/units.h"
#include "table/inode_map.h"
#include "view/base_attributes.h"
#include "view/resolve/default_acl.h"

namespace sea::run {
namespace {

// In each later tier, a link to the run's first directory.
constexpr std::string_view kFirstName = "/first";

// The dot keeps it out of a job's own `rm -rf $TMPDIR/*`.
std::string name_prefix() { return ".sea-" + std::to_string(geteuid()) + "-"; }

std::string below(std::string directory, std::string_view name) { return directory.append(name); }

void require(int result, const char* operation, const std::string& path) {
  if (result < 0)
    throw Refusal{IoError{-result, operation, path}.message() + "; free some room there, or name another --tier"};
}

void make_private_directory(const std::string& path) {
  require(sys::mkdir(AT_FDCWD, path.c_str(), 0700), "create", path);
  // The job's files must inherit nothing from the tier.
  removexattr(path.c_str(), view::kDefaultAcl);
  removexattr(path.c_str(), view::kAccessAcl);
  sys::call(SYS_fchownat, AT_FDCWD, path.c_str(), -1, getegid(), AT_SYMLINK_NOFOLLOW);
  require(sys::chmod(AT_FDCWD, path.c_str(), 0700), "protect", path);
}

// On an overlay a file's device is not its directory's.
uint64_t device_of_files(const std::string& directory) {
  const std::string path = below(directory, "/probe");
  const Fd probe{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  require(probe.get(), "create", path);
  struct stat status {};
  sys::fstat(probe.get(), status);
  sys::unlink(AT_FDCWD, path.c_str());
  return status.st_dev;
}

// The loader splits LD_PRELOAD at spaces and colons, and knows no escape.
std::string loadable_path(const std::string& library, const std::string& directory) {
  const auto loadable = [](const std::string& path) { return path.find_first_of(" :$") == std::string::npos; };
  if (loadable(library)) return library;
  std::string link = below(directory, "/libsea.so");
  if (!loadable(link))
    throw Refusal{"the loader cannot preload " + shell_word(library) +
                  "; install Sea under a path without spaces, colons or dollars"};
  require(sys::status(SYS_symlinkat, library.c_str(), AT_FDCWD, link.c_str()), "create", link);
  return link;
}

// Marks a mount point or a tier inside a base as none of the view's business.
void exclude(view::Table& table, const view::Base& base, std::string_view path) {
  if (!is_within(path, table[base.path]) || path.size() == base.path.size) return;
  view::Transaction tx{table};
  path.remove_prefix(base.path.size);
  view::Ref<view::Entry> entry = base.root.ref;
  for (std::string_view name = take_component(path); !name.empty() && !tx[entry].state.is_foreign();
       name = take_component(path)) {
    require(tx.reserve() ? 0 : -ENOSPC, "grow", std::string{tx.table().directory()});
    entry = view::find_or_add(tx, entry, name);
    tx.edit(entry).on_base = view::Kind::directory;
    tx.edit(entry).listed_type = DT_DIR;
    tx.commit();
  }
  tx.edit(entry).state.exclude();
}

// Fills the next place among the roots. Nobody else sees it until it is counted.
view::Base* place_root(view::Table& table, const std::string& path, view::Base root = {}) {
  view::Settings& settings = table.header().settings;
  root.path = table.store_for_good(path);
  view::Transaction tx{table};
  if (root.path.size != path.size() || !tx.reserve()) return nullptr;
  root.root = table.handle(view::add_root(tx, root.path, settings.root_count));
  settings.root_sizes |= view::size_bit(path);
  return &(settings.bases[settings.root_count] = root);
}

void count_root(view::Table& table) { ++std::atomic_ref{table.header().settings.root_count}; }

void describe_mounts(view::Table& table, const Manifest& manifest) {
  const std::vector<Mount> mounted = mounts();
  for (size_t index = 0; index < manifest.bases.size(); ++index) {
    const std::string& path = manifest.bases[index];
    view::Base& base = table.header().settings.bases[index];
    const FileSystem file_system = file_system_at(path).value_or(FileSystem{});
    view::Base described = describe_root(path, file_system);
    described.root = base.root;
    described.path = base.path;
    base = described;
    struct stat status {};
    sys::stat(AT_FDCWD, path.c_str(), status);
    view::learn_time_step(table, status);
    view::base_supports(table, base.root, view::kNfs4Acl);
    if (file_system.magic == AUTOFS_SUPER_MAGIC) {
      view::Transaction tx{table};
      view::edit_directory(tx, base.root.ref).hides_names = true;
    }
    for (const Mount& mount : mounted) exclude(table, base, mount.path);
    for (const std::string& directory : manifest.directories) exclude(table, base, directory);
  }
}

Manifest manifest_for(const RunDescription& description, const std::vector<std::string>& directories, uint64_t run_id) {
  Manifest manifest{run_id,
                    time(nullptr),
                    getpid(),
                    boot_id(),
                    description.command.substr(0, PATH_MAX),
                    description.bases,
                    directories,
                    {},
                    description.rules,
                    description.has_direct_rule,
                    description.has_pack_rule,
                    description.spans_nodes};
  for (const TierChoice& tier : description.tiers) manifest.budgets.push_back(tier.budget);
  return manifest;
}

void fill_settings(view::Table& table, const RunDescription& description, const Manifest& manifest) {
  const std::vector<std::string>& directories = manifest.directories;
  view::Settings& settings = table.header().settings;
  const auto store = [&](std::string_view bytes) {
    const view::Bytes stored = table.store_for_good(bytes);
    require(stored.size == bytes.size() ? 0 : -ENOSPC, "grow", directories[0]);
    return stored;
  };
  require(apply_manifest(manifest, table) ? 0 : -ENOSPC, "grow", directories[0]);
  settings.company = description.company;
  settings.delay = description.delay;
  settings.checkpoint = description.checkpoint;
  settings.most_bytes_a_second = description.caps.bytes;
  settings.most_requests_a_second = description.caps.requests;
  settings.sends_large_files_early = description.sends_large_files_early;
  settings.rules_are_learned = description.rules_are_learned;
  settings.prefetch_budget = description.prefetch_budget;
  settings.reads_ahead = description.reads_ahead;
  settings.rules_are_remembered = description.rules_are_remembered;
  settings.notes_usage = description.notes_usage;
  settings.keeps_reads = description.keeps_reads;
  settings.gathers_changes = description.gathers_changes;
  settings.seeks_software = description.seeks_software;
  settings.has_stable_rule = description.has_stable_rule;
  std::string stable;
  for (const std::string& directory : description.stable_directories) stable.append(directory).push_back('\0');
  settings.stable_directories = store(stable);
  settings.dot_files = store(description.dot_files);
  for (const std::string& mount : description.other_mounts) {
    if (settings.other_mount_count < view::kMaxOtherMounts)
      settings.other_mounts[settings.other_mount_count++] = store(mount);
  }
  settings.library = store(loadable_path(quickest_build_of(description.library), directories[0]));
  settings.portable_library = store(description.library);
  settings.program = store(description.program);
  settings.loader = store(description.loader);
  table.header().has_debugger = view::is_traced();
  settings.named_unintercepted = store(description.named_unintercepted);
  settings.job = store(description.job);
  settings.mount = store(description.mount);
  settings.root_sizes |= view::size_bit(description.mount);
  for (size_t index = 0; index < directories.size(); ++index) {
    view::Tier& tier = settings.tiers[index];
    tier.device = device_of_files(directories[index]);
    tier.margin = std::clamp<int64_t>(description.tiers[index].file_system.size / 16, 1 << 20, 256 << 20);
    tier.level = description.tiers[index].level;
    tier.runs_programs = description.tiers[index].file_system.runs_programs;
  }
  describe_mounts(table, manifest);
  for (view::Base& base : std::span{settings.bases}.first(settings.base_count))
    base.is_slow |= description.treats_all_as_slow;
}

// Enough for chains of two or three when a tier is full of small files.
uint32_t buckets_for(const RunDescription& description) {
  const FileSystem& first = description.tiers[0].file_system;
  const int64_t room = first.size > 0 ? first.free : description.tiers[0].budget;
  return std::bit_floor(static_cast<uint32_t>(std::clamp<int64_t>(room >> 12, 1 << 12, 1 << 18)));
}

// The soft limit on the size of files is meant for the job's, and the job inherits it as it was.
class FileSizeLimitLifted {
 public:
  FileSizeLimitLifted() {
    getrlimit(RLIMIT_FSIZE, &given_);
    const rlimit lifted{given_.rlim_max, given_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lifted);
  }
  FileSizeLimitLifted(const FileSizeLimitLifted&) = delete;
  FileSizeLimitLifted& operator=(const FileSizeLimitLifted&) = delete;
  ~FileSizeLimitLifted() { setrlimit(RLIMIT_FSIZE, &given_); }

 private:
  rlimit given_{};
};

// What a recovery reads goes last.
void empty_directory(const std::string& path) {
  constexpr std::array kLast{view::kTableName.substr(1), kManifestName.substr(1), view::kJournalName.substr(1)};
  const Fd directory{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  constexpr size_t kNamesAtOnce = 1 << 15;  // a million would be the peak of the run's memory
  std::vector<std::string> names;
  std::atomic<size_t> next{0};
  const auto remove_some = [&] {
    for (size_t index = 0; (index = next++) < names.size();) {
      const std::string& name = names[index];
      if (std::ranges::count(kLast, name) > 0 || sys::unlink(directory.get(), name.c_str()) != -EISDIR) continue;
      if (sys::unlink(directory.get(), name.c_str(), AT_REMOVEDIR) == 0) continue;
      sys::chmod(directory.get(), name.c_str(), 0700);
      empty_directory(below(path + '/', name));
      sys::unlink(directory.get(), name.c_str(), AT_REMOVEDIR);
    }
  };
  for (std::string last; directory; last = names.back(), next = 0) {
    names = list_directory(path, kNamesAtOnce);
    // Most of the time goes to freeing pages, which the directory's lock does not cover.
    std::vector<std::future<void>> helpers(std::min<size_t>(names.size() / 64, 3));
    for (std::future<void>& helper : helpers) helper = std::async(remove_some);
    remove_some();
    helpers.clear();
    if (names.size() < kNamesAtOnce || names.back() == last) break;
  }
  for (const std::string_view name : kLast) sys::unlink(directory.get(), name.data());
}

}  // namespace

std::string objection_to_file_size_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (limit.rlim_max >= view::Table::smallest_size()) return {};
  return "`ulimit -f` allows no file as large as Sea's table, which takes " +
         format_size(view::Table::smallest_size()) +
         "; set that limit inside the job, or set only the soft one, with `ulimit -S -f`";
}

Fd create_run(const RunDescription& description, view::Table& table) {
  if (const std::string objection = objection_to_file_size_limit(); !objection.empty()) throw Refusal{objection};
  const FileSizeLimitLifted lifted;
  uint64_t run_id = 0;
  if (getrandom(&run_id, sizeof run_id, 0) != sizeof run_id) run_id = hash_bytes(boot_id(), sys::now() + getpid());
  Text<64> name{name_prefix()};
  name.number(run_id, 16, 16);
  std::vector<std::string> directories;
  const mode_t job_umask = umask(077);
  try {
    Fd lock;
    for (const TierChoice& tier : description.tiers) {
      const std::string directory = std::filesystem::path{tier.path} / name.view();
      make_private_directory(directory);
      directories.push_back(directory);
      if (!lock) lock = lock_run(directory);
      require(lock.get(), "lock", directory);
      if (directories.size() > 1)
        require(sys::status(SYS_symlinkat, directories[0].c_str(), AT_FDCWD, below(directory, kFirstName).c_str()),
                "create", directory);
      make_private_directory(below(directory, view::kFilesName));
      make_private_directory(below(directory, view::kOriginalsName));
    }
    for (const std::string_view part : {view::kPlaceholdersName, view::kEmptyName})
      make_private_directory(below(directories[0], part));
    require(table.create(directories[0], buckets_for(description)), "create a table in", directories[0]);
    const Manifest manifest = manifest_for(description, directories, run_id);
    fill_settings(table, description, manifest);
    require(manifest.write(directories[0]), "write a manifest in", directories[0]);
    const std::string for_tasks = below(directories[0], kTaskSettingsName);
    const Fd file{sys::open(AT_FDCWD, for_tasks.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    if (write_all(file.get(), description.task_settings) != 0) sys::unlink(AT_FDCWD, for_tasks.c_str());
    table.seal();
    umask(job_umask);
    return lock;
  } catch (const Refusal&) {
    umask(job_umask);
    remove_run(directories);
    throw;
  }
}

bool apply_manifest(const Manifest& manifest, view::Table& table) {
  view::Settings& settings = table.header().settings;
  bool is_stored = true;
  const auto store = [&](std::string_view bytes) {
    const view::Bytes stored = table.store_for_good(bytes);
    is_stored &= stored.size == bytes.size();
    return stored;
  };
  settings.run_id = manifest.run_id;
  settings.user = geteuid();
  settings.supervisor = manifest.supervisor;
  settings.pid_namespace = sys::namespace_at("/proc/self/ns/pid");
  settings.started_at = manifest.started_at;
  settings.has_direct_rule = manifest.has_direct_rule;
  settings.has_pack_rule = manifest.has_pack_rule;
  settings.spans_nodes = manifest.spans_nodes;
  settings.checks_invariants = !variable("SEA_CHECK_INVARIANTS").empty();
  settings.rules =
      store({reinterpret_cast<const char*>(manifest.rules.data()), manifest.rules.size() * sizeof(RuleWord)});
  settings.command = store(manifest.command);
  for (const std::string& directory : manifest.directories) {
    table.header().budget[settings.tier_count] = manifest.budgets[settings.tier_count];
    settings.tiers[settings.tier_count++].path = store(directory);
  }
  // The roots take the first serials, by which the journal knows them.
  table.header().last_serial = view::kMaxRoots;
  settings.base_count = static_cast<uint32_t>(manifest.bases.size());
  for (const auto* roots : {&manifest.bases, &manifest.software}) {
    for (const std::string& path : *roots) {
      if (place_root(table, path) == nullptr) return false;
      count_root(table);
    }
  }
  return is_stored;
}

view::Base describe_root(const std::string& path, const FileSystem& file_system) {
  struct stat status {};
  sys::stat(AT_FDCWD, path.c_str(), status);
  const std::vector<Mount> mounted = mounts();
  const Mount* holding = mount_holding(mounted, path);
  return {.device = status.st_dev,
          .mount_id = holding != nullptr ? holding->id : 0,
          .is_on_network = file_system.medium == Medium::network,
          .is_slow = file_system.medium == Medium::network,
          .is_fuse = file_system.magic == FUSE_SUPER_MAGIC,
          .runs_programs = file_system.runs_programs,
          .inode = status.st_ino,
          .checked_at = sys::now()};
}

// The manifest comes first, so that a recovery knows every root that the journal speaks of.
bool add_software_tree(view::Table& table, const std::string& path, const view::Base& root) {
  const std::string directory{table.directory()};
  const view::Settings& settings = table.settings();
  std::optional<Manifest> manifest = Manifest::parse(read_file(below(directory, kManifestName)).value_or(""));
  if (!manifest || settings.root_count == view::kMaxRoots) return false;
  manifest->software.resize(settings.root_count - settings.base_count);
  manifest->software.push_back(path);
  if (manifest->write(directory) != 0 || place_root(table, path, root) == nullptr) return false;
  count_root(table);
  return true;
}

Fd lock_run(const std::string& directory) {
  constexpr int kAttempts = 5;  // `sea status` holds it for an instant
  Fd lock{sys::open(AT_FDCWD, directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  for (int attempt = 1; lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++attempt) {
    if (attempt == kAttempts) return Fd{-errno};
    sys::sleep(kMillisecond / 5);
  }
  return lock;
}

bool is_private_directory(const std::string& path) {
  struct stat status {};
  return sys::stat(AT_FDCWD, path.c_str(), status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & 077) == 0;
}

std::vector<std::string> runs_in(const std::vector<std::string>& tiers) {
  std::set<std::string> runs;
  for (const std::string& tier : tiers) {
    for (const std::string& name : list_directory(tier)) {
      const std::string directory = std::filesystem::path{tier} / name;
      if (!name.starts_with(name_prefix()) || name.size() != name_prefix().size() + 16 ||
          !is_private_directory(directory))
        continue;
      const std::string first = read_link(below(directory, kFirstName));
      runs.insert(is_private_directory(first) ? first : directory);
    }
  }
  return {runs.begin(), runs.end()};
}

std::vector<std::string> served_runs() {
  std::set<std::string> runs;
  for (const pid_t process : own_processes()) {
    if (last_component(read_link(proc_path(process, "/exe"))) != last_component(own_program())) continue;
    for (const std::string& fd : list_directory(proc_path(process, "/fd"))) {
      const std::string path = read_link(proc_path(process, "/fd/" + fd));
      if (last_component(path).starts_with(name_prefix()) && is_private_directory(path)) runs.insert(path);
    }
  }
  return {runs.begin(), runs.end()};
}

void remove_run(const std::vector<std::string>& directories) {
  for (size_t index = directories.size(); index-- > 0;) {
    if (!is_private_directory(directories[index])) continue;
    empty_directory(directories[index]);
    sys::unlink(AT_FDCWD, directories[index].c_str(), AT_REMOVEDIR);
  }
}

std::string recover_command(std::string_view directory) {
  return "sea recover --tier " + shell_word(std::filesystem::path{directory}.parent_path().string());
}

}  // namespace sea::run
