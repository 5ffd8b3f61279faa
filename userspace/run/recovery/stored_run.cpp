#include "run/recovery/stored_run.h"

#include <fstream>
#include <sstream>

#include "run/recovery/version_1.h"
#include "support/files.h"
#include "table/header.h"

namespace sea::run {
namespace {

template <class Record>
Record record_at(std::string_view bytes) {
  Record record{};
  bytes.copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

// False if the head is damaged, so that a transaction may be left half done.
bool roll_back(std::string& bytes) {
  if (bytes.size() < sizeof(journal::Head)) return false;
  const auto& head = *reinterpret_cast<const journal::Head*>(bytes.data());
  if (head.magic != journal::kMagic || head.version < journal::kOldestVersion || head.version > journal::kVersion ||
      head.undo_size > head.undo.size())
    return false;
  journal::for_each_undo_mark(head.undo.data(), head.undo_size, [&](journal::UndoMark mark, const char* saved) {
    const size_t offset = mark.offset;
    if (mark.target == journal::UndoMark::kJournal && offset >= sizeof head && offset + mark.size <= bytes.size())
      std::memcpy(&bytes[offset], saved, mark.size);
  });
  return true;
}

// The whole record at the start of `rest`, or nothing.
std::string_view checked_record(std::string_view rest) {
  const auto label = record_at<journal::Label>(rest);
  const size_t size = label.units * journal::kAlignment;
  const bool is_whole = size > 0 && size <= std::min(rest.size(), journal::kLargestRecord) &&
                        journal::checksum_of(rest.data(), size) == label.checksum;
  return rest.substr(0, is_whole ? size : 0);
}

void add_record(StoredRun& run, std::string_view bytes) {
  using journal::Type;
  const Type type = record_at<journal::Label>(bytes).type;
  if (type == Type::run) run.run = record_at<journal::Run>(bytes);
  if (type == Type::temporary) run.temporaries.push_back(record_at<journal::Temporary>(bytes));
  if (type == Type::rename) run.renames.push_back(record_at<journal::Rename>(bytes));
  if (const auto file = record_at<journal::File>(bytes); type == Type::file) {
    run.files[file.id] = file;
    if (has_flag(file, journal::File::is_appending))
      run.updates[file.id] = record_at<journal::Update>(bytes.substr(std::min(sizeof file, bytes.size())));
  }
  if (const auto directory = record_at<journal::Directory>(bytes); type == Type::directory)
    run.directories[directory.name] = directory;
  if (const auto name = record_at<journal::Name>(bytes); type == Type::name && bytes.size() >= sizeof name)
    run.names.emplace(name.parent, StoredRun::Name{name, std::string{bytes.substr(sizeof name, name.text_size)}});
}

void read_journal(StoredRun& run, std::string bytes) {
  run.is_damaged = !roll_back(bytes);
  for (size_t at = sizeof(journal::Head); at < bytes.size() && at != run.run.end;) {
    const std::string_view record = checked_record(std::string_view{bytes}.substr(at));
    record.empty() ? static_cast<void>(run.is_damaged = true) : add_record(run, record);
    at += std::max(record.size(), journal::kAlignment);
  }
  run.is_damaged |= run.run.end == 0 || run.run.end > bytes.size();
  const bool lacks_records = has_flag(run.run, journal::Run::lacks_records);
  run.table_knows_more = lacks_records && !run.is_damaged && !has_flag(run.run, journal::Run::has_lost_files);
  run.is_damaged |= lacks_records;
}

bool is_usable(const Manifest& manifest) {
  return !manifest.bases.empty() && manifest.bases.size() <= view::kMaxBases &&
         manifest.bases.size() + manifest.software.size() <= view::kMaxRoots && !manifest.directories.empty() &&
         manifest.directories.size() <= view::kMaxTiers && manifest.budgets.size() == manifest.directories.size();
}

}  // namespace

std::variant<StoredRun, Unreadable> read_stored_run(const std::string& directory) {
  const auto read = [&](std::string_view name) { return read_file(std::string{directory}.append(name)); };
  const std::optional<std::string> manifest = read(kManifestName);
  if (manifest && Manifest::is_of_later_version(*manifest)) return Unreadable::too_new;
  std::optional<std::string> journal = read(view::kJournalName);
  // A recovery of the first version writes its manifest before its journal.
  std::optional<StoredRun> run = journal ? std::nullopt : read_version_1(read(view::kTableName).value_or(""));
  if (run) run->is_version_1 = true;
  if (std::optional<Manifest> parsed = !run && manifest ? Manifest::parse(*manifest) : std::nullopt) {
    run.emplace().manifest = std::move(*parsed);
    read_journal(*run, std::exchange(journal, {}).value_or(""));
  }
  if (run && is_usable(run->manifest)) return std::move(*run);
  const bool is_empty = list_directory(std::string{directory}.append(view::kFilesName)).empty() &&
                        list_directory(std::string{directory}.append(view::kPlaceholdersName)).empty();
  if (manifest || !is_empty) return Unreadable::too_damaged;
  // Other tiers may still hold files. A run makes its journal before it writes to its table, and removes it last.
  StoredRun rest;
  if (journal) read_journal(rest, std::move(*journal));
  const bool has_work = journal ? rest.names.size() > rest.names.count(0) && !has_flag(rest.run, journal::Run::is_over)
                                : read(view::kTableName).value_or("").find_first_not_of('\0') != std::string::npos;
  return has_work ? Unreadable::too_damaged : Unreadable::never_began;
}

void write_down_names(const std::string& directory, const StoredRun& run, FunctionRef<bool(uint32_t name)> is_placed) {
  std::map<uint32_t, const StoredRun::Name*> unplaced;
  for (const auto& [parent, name] : run.names) {
    if (parent != 0 && !is_placed(name.id)) unplaced[name.id] = &name;
  }
  std::ostringstream lines;
  for (const auto& [id, name] : unplaced) {
    const auto file = run.files.find(name->file);
    if (name->file == 0 || (file != run.files.end() && file->second.kind == journal::Kind::directory)) continue;
    std::string path;
    for (auto at = unplaced.find(id); at != unplaced.end() && path.size() < PATH_MAX;
         at = unplaced.find(at->second->parent))
      path.insert(0, "/" + at->second->text);
    lines << "*-" << std::hex << name->file << " ..." << printable(path) << '\n';
  }
  if (lines.tellp() > 0) std::ofstream{std::string{directory}.append(kUnplacedNames)} << lines.str();
}

void write_down_names(const std::string& directory) {
  StoredRun run;
  read_journal(run, read_file(std::string{directory}.append(view::kJournalName)).value_or(""));
  write_down_names(directory, run, [](uint32_t) { return false; });
}

}  // namespace sea::run
