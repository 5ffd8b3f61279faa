// Each line is found by trying the thing, never from a version number.
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <gnu/libc-version.h>
#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "cli/commands.h"
#include "cli/doctor_mounts.h"
#include "cli/run_places.h"
#include "cli/settings_files.h"
#include "run/mover_options.h"
#include "run/recovery/recovery.h"
#include "run/resources/memory.h"
#include "run/tiers/logind.h"
#include "run/tiers/run_directory.h"
#include "run/trap_support.h"
#include "support/error.h"
#include "support/units.h"
#include "table/temporary_names.h"
#include "trace/collect/collector.h"
#include "view/resolve/metadata_cache.h"

namespace sea::cli {
namespace {

void say(const char* topic, const std::string& finding) {
  std::printf("%-14s %s\n", topic, finding.c_str());
  std::fflush(stdout);
}
std::string because(int error) { return " (" + std::generic_category().message(error) + ")"; }

// A file in a directory, for as long as it is needed.
class Probe {
 public:
  explicit Probe(const std::string& directory)
      : path_{directory + '/' + view::temporary_name(sys::now(), getpid()).c_str()},
        file_{sys::open(AT_FDCWD, path_.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)} {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() {
    if (std::exchange(file_, Fd{})) unlink(path_.c_str());
  }

  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] bool takes_user_attributes() const { return fsetxattr(fd(), "user.sea", "1", 1, 0) == 0; }
  [[nodiscard]] bool knows_acls() const {
    return fgetxattr(fd(), view::kAccessAcl, nullptr, 0) >= 0 || errno == ENODATA;
  }
  [[nodiscard]] bool keeps_fractions_of_seconds() const {
    const std::array<timespec, 2> times{{{1, 500'000'000}, {1, 500'000'000}}};
    struct stat status {};
    return futimens(fd(), times.data()) == 0 && fstat(fd(), &status) == 0 && status.st_mtim.tv_nsec != 0;
  }
  bool takes_rename_flags() {
    const std::string other = path_.substr(0, path_.rfind('/') + 1) + view::temporary_name(sys::now(), 0).c_str();
    if (sys::rename(AT_FDCWD, path_.c_str(), AT_FDCWD, other.c_str(), RENAME_NOREPLACE) != 0) return false;
    path_ = other;
    return true;
  }

 private:
  std::string path_;
  Fd file_;
};

std::string try_ebpf() {
  try {
    trace::make_ebpf_collector(std::filesystem::path{preload_library()}.parent_path());
    return "yes: `sea trace` uses it";
  } catch (const Refusal& refusal) {
    return std::string{"no: `sea trace` uses a preload library; "} + refusal.what();
  }
}

void examine_node() {
  utsname system{};
  uname(&system);
  say("node", std::string{system.nodename} + ", Linux " + system.release + ", glibc " + gnu_get_libc_version());
  say("library", printable(preload_library()));
  std::string why_not;
  run::make_engine(run::engine_choice(), why_not);
  say("io_uring", why_not.empty()
                      ? "yes: the mover uses it"
                      : "no (" + why_not +
                            "): the mover uses threads, which are about as fast. An administrator can allow it with "
                            "kernel.io_uring_disabled=0, on Linux 5.6 or later");
  const std::string objection = run::objection_to_trap();
  say("trap", objection.empty()
                  ? "yes: static, Go and Rust programs are cached like any other"
                  : "no, since " + objection + ": a run works on the base while a static or Go program lives");
  say("eBPF", try_ebpf());
  for (const run::MemoryLimit& limit : run::memory_limits())
    say("memory", format_size(limit.limit) + " by " + limit.source + ", " +
                      format_size(std::max<int64_t>(limit.spare(), 0)) + " spare");
}

void examine_base(const std::string& base) {
  const FileSystem file_system = file_system_at(base).value_or(FileSystem{Medium::disk, "unknown"});
  say("base", printable(base) + " (" + file_system.type +
                  (file_system.medium == Medium::network ? ")" : "): already local, so there is little to gain"));
  Probe probe{base};
  if (probe.fd() < 0) return say("  writing", "no" + because(-probe.fd()) + ": the job can only read here");
  say("  times", probe.keeps_fractions_of_seconds()
                     ? "fractions of a second are kept"
                     : "whole seconds: the job sees its own files' times rounded in the same way");
  say("  rename flags", probe.takes_rename_flags() ? "yes" : "no: Sea itself needs none");
  say("  attributes", probe.takes_user_attributes() ? "yes" : "no: the job is refused them under Sea too");
}

void examine_tier(const run::TierChoice& tier) {
  say("tier", printable(tier.path) + " (" + tier.file_system.type + "): up to " + format_size(tier.budget) +
                  (tier.file_system.medium == Medium::memory ? ", less if the job needs the memory" : "") +
                  (tier.is_size_shared || !tier.sized_by_user ? "; the node's runs share that" : ""));
  const Probe probe{tier.path};
  if (probe.fd() < 0) return say("  writing", "no" + because(-probe.fd()));
  const int lease = sys::fcntl(probe.fd(), F_SETLEASE, F_RDLCK);
  sys::fcntl(probe.fd(), F_SETLEASE, F_UNLCK);
  say("  leases",
      lease == 0
          ? "yes"
          : "no" + because(-lease) +
                ": Sea finds writers through /proc, which is slower. An administrator can set fs.leases-enable=1");
  say("  attributes", probe.takes_user_attributes() ? "yes" : "no: a file that is given one moves to the base");
  say("  ACLs", probe.knows_acls() ? "yes" : "no: files that have or inherit one are written on the base");
}

int doctor_command() {
  const RunPlaces places = RunPlaces::of_settings();
  const Words bases = run::choose_bases(places.directories);
  Words passed_over;
  const std::vector<run::TierChoice> tiers = places.choose_tiers(bases, passed_over);
  examine_node();
  for (const std::string& directory : settings_directories()) {
    if (const std::string file = settings_file_in(directory); access(file.c_str(), F_OK) == 0)
      say("settings", printable(file));
  }
  examine_network_mounts(setting("dir").source == Setting::option ? bases : Words{}, say);
  for (const std::string& base : bases) examine_base(base);
  Words paths;
  for (const run::TierChoice& tier : tiers) {
    examine_tier(tier);
    paths.push_back(tier.path);
  }
  for (const std::string& doubt : run::doubts_about(tiers, bases)) say("warning", doubt);
  const auto is_shared_memory = [](const std::string& path) { return is_within(path, "/dev/shm"); };
  if (std::ranges::any_of(paths, is_shared_memory) && run::logout_wipes_shared_memory())
    say("warning",
        "systemd's RemoveIPC deletes your files in /dev/shm when your last login to this node ends, even during a "
        "job. Do not log in to a node that runs your job, or run `loginctl enable-linger` there, or name a --tier "
        "elsewhere. An administrator can set RemoveIPC=no in logind.conf");
  for (const std::string& reason : passed_over) say("not a tier", reason);
  if (tiers.empty()) say("tier", "none: jobs would run without Sea. Name a local directory with --tier or TMPDIR");
  run::mention_dead_runs(paths);
  return 0;
}

}  // namespace

void add_doctor(Command& sea) {
  Command& command = sea.subcommand("doctor", "Say what this node allows, and what Sea will do about it");
  command.setting("dir", "DIR", kDirHelp);
  command.setting("tier", "DIR[:SIZE]", kTierHelp);
  command.does(doctor_command);
}

}  // namespace sea::cli
