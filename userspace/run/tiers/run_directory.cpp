#include "run/tiers/run_directory.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <set>

#include "support/error.h"
#include "support/files.h"
#include "support/processes.h"
#include "view/resolve/metadata_cache.h"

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
void exclude(view::Transaction& tx, const view::Base& base, std::string_view path) {
  if (!is_within(path, tx[base.path]) || path.size() == base.path.size) return;
  path.remove_prefix(base.path.size);
  view::Ref<view::Entry> entry = base.root.ref;
  for (std::string_view name = take_component(path); !name.empty() && !tx[entry].foreign; name = take_component(path)) {
    require(tx.reserve() ? 0 : -ENOSPC, "grow", std::string{tx.table().directory()});
    entry = view::find_or_add(tx, entry, name);
    tx.edit(entry).on_base = view::Kind::directory;
    tx.edit(entry).listed_type = DT_DIR;
    tx.commit();
  }
  tx.edit(entry).foreign = true;
}

void describe_bases(view::Transaction& tx, const RunDescription& description,
                    const std::vector<std::string>& directories) {
  view::Settings& settings = tx.table().header().settings;
  const std::vector<Mount> mounted = mounts();
  for (const std::string& path : description.bases) {
    view::Base& base = settings.bases[settings.base_count++];
    struct stat status {};
    sys::stat(AT_FDCWD, path.c_str(), status);
    base.path = tx.store_for_good(path);
    settings.root_sizes |= view::size_bit(path);
    base.device = status.st_dev;
    base.root = tx.table().handle(view::add_root(tx, base.path));
    size_t longest = 0;
    for (const Mount& mount : mounted) {
      exclude(tx, base, mount.path);
      if ((mount.path != "/" && !is_within(path, mount.path)) || mount.path.size() < longest) continue;
      longest = mount.path.size();
      base.mount_id = mount.id;
    }
    for (const std::string& directory : directories) exclude(tx, base, directory);
    tx.commit();
  }
}

void fill_settings(view::Table& table, const RunDescription& description, const std::vector<std::string>& directories,
                   uint64_t run_id) {
  view::Transaction tx{table};
  view::Settings& settings = table.header().settings;
  const auto store = [&](std::string_view bytes) {
    const view::Bytes stored = tx.store_for_good(bytes);
    require(stored.size == bytes.size() ? 0 : -ENOSPC, "grow", directories[0]);
    return stored;
  };
  struct stat pid_namespace {};
  stat("/proc/self/ns/pid", &pid_namespace);
  settings.run_id = run_id;
  settings.user = geteuid();
  settings.supervisor = getpid();
  settings.pid_namespace = pid_namespace.st_ino;
  settings.started_at = time(nullptr);
  settings.delay = description.delay;
  settings.checkpoint = description.checkpoint;
  settings.has_direct_rule = description.has_direct_rule ? 1 : 0;
  settings.most_bytes_a_second = description.caps.bytes;
  settings.most_requests_a_second = description.caps.requests;
  settings.sends_large_files_early = description.sends_large_files_early ? 1 : 0;
  settings.rules_are_learned = description.rules_are_learned ? 1 : 0;
  settings.prefetch_budget = description.prefetch_budget;
  settings.reads_ahead = description.reads_ahead ? 1 : 0;
  settings.rules_are_remembered = description.rules_are_remembered ? 1 : 0;
  settings.has_pack_rule = description.has_pack_rule ? 1 : 0;
  settings.notes_usage = description.notes_usage ? 1 : 0;
  settings.rules =
      store({reinterpret_cast<const char*>(description.rules.data()), description.rules.size() * sizeof(RuleWord)});
  settings.library = store(loadable_path(quickest_build_of(description.library), directories[0]));
  settings.portable_library = store(description.library);
  settings.spans_nodes = description.spans_nodes ? 1 : 0;
  settings.program = store(description.program);
  settings.command = store(description.command.substr(0, PATH_MAX));
  settings.named_unintercepted = store(description.named_unintercepted);
  settings.boot_id = store(boot_id());
  settings.mount = store(description.mount);
  settings.root_sizes = view::size_bit(description.mount);
  for (const TierChoice& tier : description.tiers) {
    const size_t index = settings.tier_count++;
    const int64_t margin = std::clamp<int64_t>(tier.file_system.size / 16, 1 << 20, 256 << 20);
    settings.tiers[index] = {store(directories[index]), device_of_files(directories[index]), margin, tier.level};
    table.header().budget[index] = tier.budget;
  }
  describe_bases(tx, description, directories);
}

// Enough for chains of two or three when a tier is full of small files.
uint32_t buckets_for(const RunDescription& description) {
  const FileSystem& first = description.tiers[0].file_system;
  const int64_t room = first.size > 0 ? first.free : description.tiers[0].budget;
  return std::bit_floor(static_cast<uint32_t>(std::clamp<int64_t>(room >> 12, 1 << 12, 1 << 18)));
}

void empty_directory(const std::string& path) {
  const Fd directory{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  for (const std::string& name : directory ? list_directory(path) : std::vector<std::string>{}) {
    if (name == view::kTableName.substr(1) || sys::unlink(directory.get(), name.c_str()) != -EISDIR) continue;
    if (sys::unlink(directory.get(), name.c_str(), AT_REMOVEDIR) == 0) continue;
    sys::chmod(directory.get(), name.c_str(), 0700);
    empty_directory(below(path + '/', name));
    sys::unlink(directory.get(), name.c_str(), AT_REMOVEDIR);
  }
  sys::unlink(directory.get(), view::kTableName.substr(1).data());
}

}  // namespace

Fd create_run(const RunDescription& description, view::Table& table) {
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
    }
    for (const std::string_view part : {view::kPlaceholdersName, view::kEmptyName})
      make_private_directory(below(directories[0], part));
    require(table.create(directories[0], buckets_for(description)), "create a table in", directories[0]);
    fill_settings(table, description, directories, run_id);
    table.seal();
    umask(job_umask);
    return lock;
  } catch (const Refusal&) {
    umask(job_umask);
    remove_run(directories);
    throw;
  }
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
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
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
    rmdir(directories[index].c_str());
  }
}

std::string recover_command(std::string_view directory) {
  return "sea recover --tier " + shell_word(std::filesystem::path{directory}.parent_path().string());
}

}  // namespace sea::run
