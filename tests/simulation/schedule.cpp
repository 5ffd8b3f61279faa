#include "schedule.h"

#include <cstdio>

#include "job.h"
#include "promises.h"
#include "support/fd.h"
#include "support/files.h"

namespace sea::simulation {
namespace {

using adapter::Ending;

// Sea notices within this time what it did not do itself.
constexpr Nanoseconds kStaleness = 3 * kSecond;

void write_durably(const std::string& path, const std::string& contents) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644)};
  write_all(file.get(), contents);
  sys::call(SYS_fsync, file.get());
}

class Schedule final : public Hooks {
 public:
  Schedule(uint64_t seed, bool verbose)
      : random_{seed}, kernel_{scheduler_, random_, scenario_.machine, *this, verbose} {
    if (verbose) std::fputs(scenario_.text().c_str(), stderr);
  }

  Verdict run() {
    kernel_.start(Actor::test, "test", [this] { direct(); });
    std::string failure = scheduler_.run();
    return {std::move(failure), promises_.known_gap(), kernel_.digest()};
  }

 private:
  void direct() {
    {
      const Kernel::Instantly instantly;
      make_inputs();
      run_ = adapter::create_run(scenario_);
    }
    if (scenario_.has_cache) fill_cache();
    promises_.begin();
    scheduler_.sleep(kSecond);
    const Process& supervisor = kernel_.start(
        Actor::mover, "mover", [this] { ending_ = adapter::supervise(run_, orders_, scenario_.has_cache); });
    run_job();
    if (scenario_.sharing == Sharing::processes || (scenario_.sharing == Sharing::none && random_.one_in(3)))
      take_last_look();
    give_order(orders_.finish);
    kernel_.wait_for(supervisor);
    const bool needs_recovery = ending_ == Ending::incomplete;
    // A recovery that is killed or that meets a fault is run again.
    for (bool unhindered = false; ending_ == Ending::incomplete && !unhindered;) {
      const uint32_t before = misfortunes_.kills + misfortunes_.faults;
      kernel_.wait_for(kernel_.start(Actor::mover, "recovery", [this] { ending_ = adapter::recover(run_); }));
      unhindered = misfortunes_.kills + misfortunes_.faults == before;
    }
    promises_.check_ending(ending_, needs_recovery);
    scheduler_.stop("");
  }

  // Some inputs held something else when they were cached, with the same size and mtime. Some entries are damaged.
  void fill_cache() {
    const auto overwrite = [](const std::string& path, char first) {
      const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDWR)};
      struct stat before {};
      char old = 0;
      if (sys::fstat(file.get(), before) != 0 || sys::call(SYS_pread64, file.get(), &old, 1, 0) != 1) return old;
      sys::call(SYS_pwrite64, file.get(), &first, 1, 0);
      const std::array<timespec, 2> times{before.st_atim, before.st_mtim};
      sys::call(SYS_utimensat, file.get(), nullptr, times.data(), 0);
      sys::call(SYS_fsync, file.get());
      return old;
    };
    std::map<std::string, char> changed;
    for (const std::string& path : inputs_) {
      const Kernel::Instantly instantly;
      if (random_.one_in(3)) changed[path] = overwrite(path, '?');
    }
    scheduler_.sleep(3 * kSecond);  // a file that has just changed is not cached
    const Kernel::Instantly instantly;
    adapter::put_in_cache(inputs_);
    for (const auto& [path, first] : changed) overwrite(path, first);
    const std::string cache = "/tier/sea-cache-" + std::to_string(sys::call(SYS_geteuid)) + '/';
    for (const std::string& shard : list_directory(cache)) {
      for (const std::string& name : list_directory(cache + shard)) {
        if (random_.one_in(5)) overwrite((cache + shard + '/').append(name), '!');
      }
    }
  }

  void make_inputs() {
    char letter = 'A';
    for (size_t process = 0; process < (scenario_.sharing == Sharing::none ? scenario_.processes : 1); ++process) {
      const std::string home = scenario_.home_of(process) + '/';
      for (const char* directory : {"", "d/", "e/", "d/f/"}) {
        if (directory[0] != '\0' && random_.one_in(4)) continue;
        for (const char* root : {"/base/", "/plain/"}) sys::mkdir(AT_FDCWD, (root + home + directory).c_str(), 0755);
      }
      for (const std::string& directory : scenario_.directories) {
        for (const std::string& file : scenario_.files) {
          if (letter > 'Z' || !random_.one_in(3)) continue;
          const std::string contents{'(', letter++, ')'};
          for (const char* root : {"/base/", "/plain/"})
            write_durably(std::string{root}.append(home).append(directory).append(file), contents);
          inputs_.push_back(("/base/" + home).append(directory).append(file));
        }
      }
    }
  }

  void run_job() {
    std::vector<const Process*> processes;
    for (size_t index = 0; index < scenario_.processes; ++index) {
      processes.push_back(&kernel_.start(Actor::job, "job " + std::to_string(index), [this, index] {
        adapter::join_run(run_, [&](const Caller& sea) {
          Job{scenario_, random_, scenario_.home_of(index), [&](const Call& call) { return promises_.call(sea, call); }}
              .run();
        });
      }));
    }
    if (scenario_.sharing == Sharing::other_node)
      kernel_.start(Actor::other_node, "other node", [this] { be_other_node(); });
    if (scenario_.drains) {
      scheduler_.sleep(random_.duration(scenario_.longest_pause));
      give_order(orders_.drain);
    }
    for (const Process* process : processes) kernel_.wait_for(*process);
    job_is_over_ = true;
    if (random_.one_in(2)) scheduler_.sleep(random_.duration(scenario_.longest_pause));
  }

  // Replaces files as another run of Sea would. No two of its files have the same size, nor one of the job's.
  void be_other_node() {
    for (size_t count = 1 + random_.below(4); count > 0; --count) {
      scheduler_.sleep(
          random_.duration(4 * (scenario_.longest_pause + 8 * scenario_.machine.base_latency + kMillisecond)));
      std::string path = "/base/p0/" + scenario_.directories[random_.below(scenario_.directories.size())];
      path += scenario_.files[random_.below(scenario_.files.size())];
      kernel_.trace("replaces " + path);
      const Kernel::Instantly instantly;
      write_durably("/base/theirs", std::string(200 + 50 * count, '-'));
      if (sys::rename(AT_FDCWD, "/base/theirs", AT_FDCWD, path.c_str()) != 0) sys::unlink(AT_FDCWD, "/base/theirs");
    }
  }

  void take_last_look() {
    if (job_met_fault_) scheduler_.sleep(kStaleness);
    kernel_.wait_for(kernel_.start(Actor::job, "last look", [this] {
      adapter::join_run(run_, [this](const Caller& sea) { promises_.take_last_look(sea); });
    }));
  }

  void give_order(bool& order) {
    kernel_.trace(&order == &orders_.drain ? "orders a drain" : "orders the end");
    order = true;
    ++orders_.count;
    kernel_.wake_pollers();
  }

  [[nodiscard]] bool is_exposed(const Process& process, bool job, bool mover) const {
    return process.actor == Actor::mover ? mover : process.actor == Actor::job && job && !job_is_over_;
  }

  void at_step() override {
    if (misfortunes_.kills == 0 || !is_exposed(kernel_.process(), misfortunes_.kills_job, misfortunes_.kills_mover) ||
        !random_.one_in(misfortunes_.kill_every))
      return;
    --misfortunes_.kills;
    kernel_.trace(misfortunes_.kills_all_at_once ? "is KILLED, with all the others" : "is KILLED");
    for (Process& process : kernel_.processes()) {
      if (&process == &kernel_.process() || (misfortunes_.kills_all_at_once && is_exposed(process, true, true)))
        kernel_.kill(process);
    }
    scheduler_.yield();
  }

  Fault fault_for_base_call(const Inode* synced, bool is_write) override {
    if (is_write && misfortunes_.refused_writes > 0 && kernel_.process().actor == Actor::mover && !random_.one_in(4)) {
      --misfortunes_.refused_writes;
      promises_.note_full_base();
      return Fault::no_room;
    }
    if (misfortunes_.faults == 0 || !is_exposed(kernel_.process(), misfortunes_.faults_strike_job, true) ||
        (misfortunes_.only_syncs_fail && synced == nullptr) || !random_.one_in(misfortunes_.fault_every))
      return Fault::none;
    --misfortunes_.faults;
    job_met_fault_ |= kernel_.process().actor == Actor::job;
    const bool loses_write = synced != nullptr && synced->is_file() && !adapter::is_temporary_name(synced->name);
    // Linux reports that only once, so nobody can know of it if the mover dies before it has made a note.
    if (loses_write) misfortunes_.kills = 0;
    promises_.note_fault(loses_write);
    return random_.pick({Fault::fails, Fault::fails_but_happens});
  }

  void start_standby_mover() override {
    kernel_.start(Actor::mover, "standby", [this] { adapter::stand_by(run_); });
  }
  void before_unlink(const Inode& inode, std::string_view name) override { promises_.before_unlink(inode, name); }
  void before_replacement(const Inode& inode) override { promises_.before_replacement(inode); }
  void before_truncation(const Inode& inode) override { promises_.before_truncation(inode); }
  void after_change() override { promises_.check_base(); }

  Random random_;
  const Scenario scenario_{random_};
  Misfortunes misfortunes_ = scenario_.misfortunes;  // those still to come
  Scheduler scheduler_{random_, scenario_.bias};
  Kernel kernel_;
  Promises promises_{scenario_, kernel_};
  std::string run_;
  std::vector<std::string> inputs_;
  adapter::Orders orders_;
  Ending ending_ = Ending::incomplete;
  bool job_is_over_ = false;
  bool job_met_fault_ = false;
};

}  // namespace

Verdict run_schedule(uint64_t seed, bool verbose) {
  adapter::show_messages(verbose);
  return Schedule{seed, verbose}.run();
}

}  // namespace sea::simulation
