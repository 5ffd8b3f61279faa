#include "history/store.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>
#include <utility>

#include "launch/node.h"
#include "policies/predictor/cascade.h"
#include "policies/rules/parse_error.h"
#include "support/fd.h"
#include "support/files.h"
#include "support/path.h"

namespace sea::history {
namespace {

// A later version of the format gets another ending, and this one leaves such files alone.
constexpr std::string_view kRunsEnding = ".runs-v3";
// Files of the earlier versions are read, and merged into the others.
constexpr std::array<std::string_view, 3> kKnownRunsEndings{kRunsEnding, ".runs-v2", ".runs-v1"};
constexpr std::string_view kScriptsFolder = "/scripts";
constexpr std::string_view kScriptEnding = ".v1";
constexpr std::string_view kPartEnding = ".part";
// What is kept for each script: its folder, and the ending of its name.
constexpr std::pair kPolicies{"/policies/", ".v2"};
constexpr std::pair kOldPolicies{"/policies/", ".toml"};
constexpr std::pair kStartups{"/startups/", ".v1"};
constexpr std::pair kOrders{"/orders/", ".v1"};
constexpr std::array kLearned{kPolicies, kOldPolicies, kStartups, kOrders};
constexpr size_t kMostFiles = 16;
constexpr size_t kMostPolicies = 1000;
constexpr off_t kLargestRunsFile = 16 << 20;
constexpr int64_t kTurnSeconds = 30;
constexpr int64_t kAbandonedSeconds = 3600;

std::string in_hex(uint64_t number) { return std::string{Text<24>{}.number(number, 16, 16).view()}; }

std::vector<std::string> files_ending(const std::string& directory, std::string_view ending) {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(directory)) {
    if (name.ends_with(ending)) paths.push_back((directory + '/').append(name));
  }
  return paths;
}

std::vector<std::string> runs_files(const std::string& directory) {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(directory)) {
    if (std::ranges::any_of(kKnownRunsEndings, [&](std::string_view ending) { return name.ends_with(ending); }))
      paths.push_back((directory + '/').append(name));
  }
  // A name tells when its file was written, so the records come nearly in order.
  std::ranges::sort(paths);
  return paths;
}

// Stable. Records are large, so it sorts their places, and then moves each record only once.
void sort_by_id(std::vector<Record>& records) {
  std::vector<size_t> sources(records.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::ranges::stable_sort(sources, {}, [&](size_t place) { return records[place].id; });
  for (size_t first = 0; first < records.size(); ++first) {
    if (sources[first] == first) continue;
    const Record displaced = records[first];
    size_t place = first;
    for (; sources[place] != first; place = std::exchange(sources[place], place))
      records[place] = records[sources[place]];
    records[place] = displaced;
    sources[place] = place;
  }
}

// Of two with one id, the earlier stays.
void keep_latest(std::vector<Record>& records) {
  sort_by_id(records);
  const auto have_one_id = [](const Record& first, const Record& second) { return first.id == second.id; };
  records.erase(std::unique(records.begin(), records.end(), have_one_id), records.end());
  records.erase(records.begin(),
                records.end() - static_cast<ptrdiff_t>(std::min(records.size(), predictor::kMostRuns)));
}

int64_t changed_at(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? status.st_mtime : 0;
}

// The user's alone, like any directory that has to be made above it.
int make_directories(const std::filesystem::path& path) {
  int result = sys::mkdir(AT_FDCWD, path.c_str(), 0700);
  if (result == -ENOENT && path.has_relative_path() && (result = make_directories(path.parent_path())) == 0)
    result = sys::mkdir(AT_FDCWD, path.c_str(), 0700);
  return result == -EEXIST ? 0 : result;
}

// Piece by piece, since fresh memory for a whole file costs more time than decoding it does. Gives 0 or -errno.
int decode_file(int fd, std::vector<Record>& records, bool& is_whole) {
  std::array<char, 32 << 10> piece{};
  std::string pending;
  for (off_t size = 0;;) {
    const long got = size < kLargestRunsFile ? sys::call(SYS_read, fd, piece.data(), piece.size()) : 0;
    if (got < 0) return static_cast<int>(got);
    size += got;
    std::string_view rest = pending.append(piece.data(), got);
    is_whole &= decode(rest, got > 0, records) && size > 0;
    if (got == 0) return 0;
    pending.erase(0, pending.size() - rest.size());
  }
}

// False if another run has just merged it into a new one.
bool read_runs(const std::string& path, Store::Contents& contents) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
  const size_t before = contents.records.size();
  bool is_whole = true;
  if (const int error = file ? decode_file(file.get(), contents.records, is_whole) : file.get()) {
    contents.records.resize(before);
    if (error == -ENOENT || error == -ESTALE) return false;
    contents.warnings.push_back(IoError{-error, "read", path}.message() + "; its runs are left out");
    return true;
  }
  contents.files.push_back(path);
  if (!is_whole)
    contents.warnings.push_back("skipped a damaged record in " + printable(path) + "; the next run will drop it");
  return true;
}

}  // namespace

std::optional<Store> Store::of_user() {
  const std::string state = state_directory();
  return state.empty() ? std::nullopt : std::optional{Store{state + "/history"}};
}

Store::Contents Store::read() const {
  constexpr int kMostAttempts = 5;
  Contents contents;
  // Room that is not used costs nothing. Before a merge, the files hold more runs than are kept.
  contents.records.reserve(2 * predictor::kMostRuns);
  bool complete = false;
  for (int attempt = 0; attempt < kMostAttempts && !complete; ++attempt) {
    complete = true;
    for (const std::string& path : runs_files(directory_)) {
      if (std::ranges::count(contents.files, path) == 0) complete &= read_runs(path, contents);
    }
  }
  keep_latest(contents.records);
  return contents;
}

IoError Store::put(const std::string& path, std::string_view bytes, bool durable) const {
  const std::string part = directory_ + '/' + in_hex(new_record_id()) + std::string{kPartEnding};
  int result = make_directories(std::filesystem::path{path}.parent_path());
  if (result != 0) return {-result, "create", directory_};
  Fd file{sys::open(AT_FDCWD, part.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return {-file.get(), "write in", directory_};
  result = write_all(file.get(), bytes);
  if (result == 0 && durable) result = sys::status(SYS_fsync, file.get());
  if (result == 0) result = sys::status(SYS_close, file.release());
  if (result == 0 && rename(part.c_str(), path.c_str()) != 0) result = -errno;
  if (result != 0) unlink(part.c_str());
  return {-result, "write", path};
}

IoError Store::replace(const Contents& contents) const {
  std::string bytes;
  for (const Record& record : contents.records) bytes += encode(record);
  IoError error;
  if (!bytes.empty()) error = put(directory_ + '/' + in_hex(new_record_id()) + std::string{kRunsEnding}, bytes, true);
  for (const std::string& path : contents.files) {
    if (!error && unlink(path.c_str()) != 0 && errno != ENOENT && errno != ESTALE) error = {errno, "remove", path};
  }
  return error;
}

IoError Store::add(const Record& record, bool has_damage) const {
  IoError error = put(directory_ + '/' + in_hex(record.id) + std::string{kRunsEnding}, encode(record), false);
  if (error || (!has_damage && runs_files(directory_).size() <= kMostFiles)) return error;
  // Nobody waits for this, and two merges at once do no harm. It only keeps a thousand runs from all doing the same.
  const std::string turn =
      directory_ + "/merging-" + std::to_string(time(nullptr) / kTurnSeconds) + std::string{kPartEnding};
  if (mkdir(turn.c_str(), 0700) != 0) return {};
  const Contents contents = read();
  error = replace(contents);
  tidy();
  drop_scripts_but_for(contents.records, time(nullptr) - kAbandonedSeconds);
  rmdir(turn.c_str());
  return error;
}

IoError Store::add_all(std::vector<Record> records) const {
  Contents contents = read();
  contents.records.insert(contents.records.begin(), records.begin(), records.end());
  keep_latest(contents.records);
  return replace(contents);
}

// A later one may be that of a run which has yet to add its record.
void Store::drop_scripts_but_for(const std::vector<Record>& records, int64_t kept_before) const {
  std::set<std::string> needed;
  for (const Record& record : records) needed.insert(script_path(record.run.task.identity));
  for (const std::string& path : files_ending(directory_ + std::string{kScriptsFolder}, kScriptEnding)) {
    if (!needed.contains(path) && changed_at(path) < kept_before) unlink(path.c_str());
  }
}

std::string Store::script_path(uint64_t identity) const {
  return directory_ + std::string{kScriptsFolder} + '/' + in_hex(identity) + std::string{kScriptEnding};
}

IoError Store::keep_script(uint64_t identity, const std::string& text) const {
  return access(script_path(identity).c_str(), F_OK) == 0 ? IoError{} : put(script_path(identity), text, false);
}

void Store::tidy() const {
  for (const std::string& path : files_ending(directory_, kPartEnding)) {
    if (changed_at(path) < time(nullptr) - kAbandonedSeconds) std::remove(path.c_str());
  }
  for (const auto& [folder, ending] : kLearned) {
    const std::vector<std::string> paths = files_ending(directory_ + folder, ending);
    if (paths.size() <= kMostPolicies) continue;
    std::set<std::pair<int64_t, std::string>> by_age;
    for (const std::string& path : paths) by_age.emplace(changed_at(path), path);
    while (by_age.size() > kMostPolicies * 9 / 10) unlink(by_age.extract(by_age.begin()).value().second.c_str());
  }
}

IoError Store::forget(FunctionRef<bool(const Record&)> unwanted, size_t& count) const {
  Contents contents = read();
  std::set<uint64_t> families;
  count = std::erase_if(contents.records, [&](const Record& record) {
    if (unwanted(record)) families.insert(record.family);
    return unwanted(record);
  });
  for (const auto& [folder, ending] : kLearned) {
    for (const uint64_t family : families) unlink((directory_ + folder + in_hex(family) + ending).c_str());
    if (!contents.records.empty()) continue;
    for (const std::string& path : files_ending(directory_ + folder, ending)) unlink(path.c_str());
  }
  drop_scripts_but_for(contents.records, INT64_MAX);
  return count > 0 || !contents.warnings.empty() ? replace(contents) : IoError{};
}

std::string Store::policy_path(uint64_t family) const {
  return directory_ + kPolicies.first + in_hex(family) + kPolicies.second;
}

std::string Store::version_1_policy_path(uint64_t family) const {
  return directory_ + kOldPolicies.first + in_hex(family) + kOldPolicies.second;
}

std::string Store::startup_path(uint64_t family) const {
  return directory_ + kStartups.first + in_hex(family) + kStartups.second;
}

IoError Store::keep_startup(uint64_t family, const std::string& bytes) const {
  return put(startup_path(family), bytes, false);
}

std::string Store::order_path(uint64_t family) const {
  return directory_ + kOrders.first + in_hex(family) + kOrders.second;
}

IoError Store::keep_order(uint64_t family, const std::string& text) const {
  return put(order_path(family), text, false);
}

IoError Store::keep_policy(uint64_t family, const std::string& text) const {
  return put(policy_path(family), text, false);
}

}  // namespace sea::history
