// The checks. They see the simulated file systems and the answers to the job's calls, and nothing of Sea's table.
#pragma once

#include <set>

#include "adapter.h"
#include "scenario.h"

namespace sea::simulation {

// From each path to its mode, size, links and contents.
using Tree = std::map<std::string, std::string>;

class Promises {
 public:
  Promises(const Scenario& scenario, Kernel& kernel) : scenario_{scenario}, kernel_{kernel} {}

  // Once the base has its inputs.
  void begin();
  // Makes one of the job's calls through `sea`, and in the plain directory too unless processes race. Ends the
  // process if the call fails by a fault.
  Answer call(const Caller& sea, const Call& call);
  // Reads the whole view, once the job is over.
  void take_last_look(const Caller& sea);
  void check_ending(adapter::Ending ending, bool was_recovered);

  void note_fault(bool loses_write) {
    had_fault_ = true;
    lost_write_ |= loses_write;
  }
  void before_unlink(const Inode& inode, std::string_view name);
  void before_replacement(const Inode& inode);
  void before_truncation(const Inode& inode) { give_up_in_place(inode); }
  void note_full_base() { had_fault_ = was_full_ = true; }
  void check_base();
  [[nodiscard]] const std::string& known_gap() const { return known_gap_; }

 private:
  using Inputs = uint32_t;  // a bit for each letter
  // The job's calls that may change a name.
  struct NameUse {
    int calls = 0;  // under way
    Nanoseconds last = 0;
  };

  [[noreturn]] void fail(const std::string& message) const { kernel_.scheduler.stop(message); }
  void end_process();
  void note_wrong_answer(const std::string& message);
  [[nodiscard]] Tree plain_tree(const std::string& home) const;
  void add_to_tree(const Caller& sea, const std::string& path, Tree& tree);
  void note_names(const Call& call, int calls);
  Answer call_plain_directory(const Call& call);
  void compare(const Call& call, const Answer& answer, const Answer& expected);
  void give_up_in_place(const Inode& inode);
  void check_whole(const Inode& directory) const;
  void check_inputs();
  [[nodiscard]] Inputs inputs_in_replacements(const Inode* replaced = nullptr) const;
  [[nodiscard]] Inputs inputs_only_in_replacement(const std::string& path) const;
  [[nodiscard]] std::string file_spared_by_recovery(const Tree& base) const;
  void check_durable(const Inode& directory) const;
  [[nodiscard]] std::string difference_from_plain(const Tree& tree, bool with_scratch) const;
  [[nodiscard]] std::string difference(Tree found, Tree expected, bool with_scratch) const;

  const Scenario& scenario_;
  Kernel& kernel_;
  bool had_fault_ = false;
  bool was_full_ = false;
  Inputs replaced_out_of_order_ = 0;
  Inputs in_removed_replacements_ = 0;
  bool lost_write_ = false;
  std::string wrong_answer_;
  std::map<std::pair<pid_t, int>, int> plain_descriptors_;
  // By home: the plain directory before a call that has not returned, and so may or may not have happened.
  std::map<std::string, Tree> before_call_;
  std::optional<Tree> last_look_;
  std::set<std::string> versions_{""};  // all that any file has held between two of the job's calls
  Inputs protected_ = 0;                // those that must not vanish from the base
  Inputs wanted_ = 0;                   // those that went into a file which the policy keeps
  Inputs once_only_scratch_ = 0;
  Inputs excused_ = 0;  // by a known gap, for the change that is under way
  std::set<std::string> replaced_by_mover_;
  std::set<std::string> given_up_for_room_;
  std::set<std::string> link_targets_;
  Inputs in_replacements_before_rename_ = 0;  // until it returns, the plain directory's paths are not the base's
  int calls_under_way_ = 0;
  std::string known_gap_;
  std::map<std::string, NameUse> uses_;  // by last component
};

}  // namespace sea::simulation
