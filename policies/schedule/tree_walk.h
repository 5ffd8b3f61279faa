// Notices a job that goes through a tree of directories, and decides which names it will probably come to next.
//
// Listing directories, asking for the status of files and reading them are three walks, each followed by itself. A walk
// learns which kinds of name the job takes and which it passes over. It earns its guesses only with steps that it had
// foreseen, so a job that jumps about earns none.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "support/function_ref.h"
#include "support/nanoseconds.h"

namespace sea::schedule {

class TreeWalk {
 public:
  using Id = uint64_t;  // of a file or a directory
  enum Step : uint8_t { list, look, read };
  static constexpr size_t kSteps = 3;

  struct Listed {
    Id id;
    std::string_view name;
    bool is_directory;
    std::array<bool, kSteps> was_taken{};  // at the name, or below it
  };

  [[nodiscard]] bool has_name(Id id) const { return places_.contains(id); }
  [[nodiscard]] bool has_listing(Id directory) const { return directories_.contains(directory); }
  // `names` are in the order in which the job would list them. `depth` is one more than that of the directory above.
  void add_listing(Id directory, uint32_t depth, const std::vector<Listed>& names);
  // It forgets all that it knows once it has too many names, and must then be given the listings again.
  void forget_if_full();

  // The job has taken this step for the first time: at this name, or somewhere in this directory that is not listed.
  // True if that had been guessed.
  bool note(Step step, Id id, Nanoseconds now);
  // Offers the next steps to `guess`, with the listings that they need. One that it declines costs nothing.
  void look_ahead(Nanoseconds now, FunctionRef<bool(Step, Id)> guess);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  enum class State : uint8_t { untouched, passed, taken_before, taken };  // the third: before it was known here
  struct Name {
    Id id;
    std::array<uint32_t, 3> kinds;       // hashes, from the narrowest to the widest
    uint32_t rank = 0;                   // by name
    std::array<State, kSteps> states{};  // a walk takes a directory by any step in it
    std::array<bool, kSteps> is_guessed{};
    std::array<uint32_t, kSteps> foreseen_in{};  // the last round that came to it
  };
  // A directory's files, or its subdirectories.
  struct Row {
    bool has_directories;
    std::vector<Name> names;
    std::vector<uint32_t> by_name;
    std::array<uint32_t, kSteps> last{kNone, kNone, kNone};  // the name at which each walk is
    std::array<uint32_t, kSteps> reach{};                    // how many, in its order, it has left behind
  };
  struct Directory {
    Id id;
    uint32_t depth;
    Row files{false};
    Row subdirectories{true};
  };
  struct Place {
    Directory* directory;
    uint32_t index;
    bool is_directory;
  };
  // A job may be in several places at once, as diff is, or as its threads are.
  struct Walker {
    Directory* at = nullptr;
    std::deque<Nanoseconds> foreseen_steps;  // the latest
    int64_t allowance = 0;
    uint32_t round = kNone;  // its last
    uint64_t last_step = 0;
  };
  struct Walk {
    std::list<Walker> walkers;                 // the one that has moved last is last
    std::unordered_map<uint32_t, int> scores;  // by kind; the job wants those above zero
    std::array<int, 2> votes_for_sorted{};     // of files, and of directories
    uint64_t steps = 0;
  };
  // One look ahead.
  struct Round {
    Step step;
    Walker& walker;
    FunctionRef<bool(Step, Id)> guess;
    int64_t guessed_within;  // how many more of the wanted names may be guessed
    int64_t foreseen_within;
    int64_t names_left;  // to go through, wanted or not
    [[nodiscard]] bool goes_on() const { return foreseen_within > 0 && names_left > 0; }
  };

  bool add_name(Directory& directory, Row& row, const Listed& listed);
  [[nodiscard]] Directory* find_directory(Id id);
  [[nodiscard]] Directory* directory_at(const Directory& above, Id id);
  [[nodiscard]] const Place* find_place(Id id) const;
  [[nodiscard]] bool is_sorted(Step step, const Row& row) const;
  [[nodiscard]] Name& name_at(Step step, Row& row, uint32_t turn) const;
  [[nodiscard]] uint32_t next_turn(Step step, const Row& row) const;
  [[nodiscard]] bool is_wanted(Step step, const Name& name) const;
  Walker& walker_for(Step step, const Directory& directory, const Name& name, Nanoseconds now);
  void take(Step step, Name& name);
  void move_to(Step step, const Directory& directory, Row& row, uint32_t index);
  void pass_over(Step step, const Directory& directory, Row& row, size_t end);
  void foresee(Round& round, Name& name, Step next, int64_t files);
  void foresee_in(Round& round, Directory& directory, bool from_start);

  std::unordered_map<Id, Directory> directories_;
  std::unordered_map<Id, Place> places_;
  std::array<Walk, kSteps> walks_;
  uint32_t rounds_ = 0;
};

}  // namespace sea::schedule
