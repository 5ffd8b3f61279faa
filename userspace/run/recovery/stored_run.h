// What a run has stored for its recovery, whichever version of Sea it was, with the damaged parts left out.
#pragma once

#include <map>
#include <variant>

#include "run/tiers/manifest.h"
#include "support/function_ref.h"
#include "table/journal_format.h"

namespace sea::run {

namespace journal = view::journal;

struct StoredRun {
  struct Name : journal::Name {
    std::string text;
  };

  Manifest manifest;
  journal::Run run;
  std::multimap<uint32_t, Name> names;  // by parent
  std::map<uint32_t, journal::File> files;
  std::map<uint32_t, journal::Update> updates;         // of the files that gather appends
  std::map<uint32_t, journal::Directory> directories;  // by name
  std::vector<journal::Temporary> temporaries;
  std::vector<journal::Rename> renames;
  bool is_version_1 = false;
  bool is_damaged = false;
  bool table_knows_more = false;  // the only fault is that the journal had no room to grow
};

template <class Record>
bool has_flag(const Record& record, typename Record::Flag flag) {
  return (record.label.flags & flag) != 0;
}

enum class Unreadable : uint8_t {
  never_began,  // or was being removed
  too_new,
  too_damaged,  // to tell even where its bases are
};

// It takes a time that is bounded by the size of the files, whatever they hold.
std::variant<StoredRun, Unreadable> read_stored_run(const std::string& directory);

// Writes to this file, in a run's directory, what is known of the name of each file that could not be placed.
inline constexpr std::string_view kUnplacedNames = "/names.txt";
void write_down_names(const std::string& directory, const StoredRun& run, FunctionRef<bool(uint32_t name)> is_placed);
// The same for all the files of a run that has no usable manifest.
void write_down_names(const std::string& directory);

}  // namespace sea::run
