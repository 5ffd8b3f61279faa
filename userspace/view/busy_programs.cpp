#include "view/busy_programs.h"

#include <dirent.h>

#include "support/fd.h"
#include "view/clients.h"
#include "view/migration/descriptors.h"
#include "view/watches.h"

namespace sea::view {
namespace {

bool may_be_executed(const TierPath& path) {
  struct stat status {};
  return sys::stat(AT_FDCWD, path.c_str(), status) == 0 && (status.st_mode & 0111) != 0;
}

size_t bit_for(std::string_view path) {
  return hash_bytes(last_component(path), 0) % (8 * sizeof(Header::loaded_names));
}

bool may_be_loaded(const Table& table, std::string_view path) {
  const size_t bit = bit_for(path);
  return (table.header().loaded_names[bit / 64] >> bit % 64 & 1) != 0;
}

bool is_in_loader(const Table& table, std::string_view process) {
  Text<64> link{"/proc/"};
  std::array<char, 512> target;
  const long size =
      sys::call(SYS_readlinkat, AT_FDCWD, (link << process << "/exe").c_str(), target.data(), target.size());
  return size > 0 &&
         last_component({target.data(), static_cast<size_t>(size)}) == last_component(table[table.settings().loader]);
}

}  // namespace

// Not by device, which /proc gives differently from stat on an overlay and on btrfs.
bool has_code(std::string_view process, FunctionRef<bool(uint64_t, std::string_view)> matches) {
  Text<64> maps{"/proc/"};
  bool has = false;
  for_each_line((maps << process << "/maps").c_str(), [&](std::string_view line) {
    std::array<std::string_view, 5> fields;
    for (std::string_view& field : fields) field = take_word(line);
    has = fields[1] == "r-xp" && matches(take_number(fields[4]), last_component(line));
    return !has;
  });
  return has;
}

// The kernel refuses a read lease while the file has a writer.
bool is_open_to_write(const TierPath& path) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  sys::fcntl(file.get(), F_SETSIG, SIGURG);  // an opener that breaks the lease would otherwise kill us with SIGIO
  const int result = sys::fcntl(file.get(), F_SETLEASE, F_RDLCK);
  if (result == 0) sys::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return result == -EAGAIN;
}

void note_loaded_program(Table& table, std::string_view path) {
  const size_t bit = bit_for(path);
  table.header().loaded_names[bit / 64] |= uint64_t{1} << bit % 64;
}

bool is_loaded_program(const Table& table, At real) {
  struct stat file {};
  if (!may_be_loaded(table, real.path) || sys::stat(real.dir, real.path, file, 0) != 0 || !S_ISREG(file.st_mode) ||
      (file.st_mode & 0111) == 0)
    return false;
  const auto is_file = [&](uint64_t inode, std::string_view name) {
    return inode == file.st_ino && name == last_component(real.path);
  };
  const Fd processes{sys::open(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  alignas(dirent64) std::array<char, 2048> records;
  for (long size = 0; (size = sys::call(SYS_getdents64, processes.get(), records.data(), records.size())) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto& record = *reinterpret_cast<const dirent64*>(records.data() + offset);
      if (is_in_loader(table, record.d_name) && has_code(record.d_name, is_file)) return true;
      offset += record.d_reclen;
    }
  }
  return false;
}

bool is_running_program(Location& at, bool truncates) {
  if (at.node.kind != Kind::file || at.trailing_slash || at.read_only) return false;
  if (at.node.local && at.table[at.node.local.ref].mapping.ever_mapped() &&
      is_loaded_program(at.table, {AT_FDCWD, tier_path(at).c_str()}))
    return true;
  const auto is_on_base = [&] { return !at.node.local || at.table[at.node.entry.ref].state.is_flushed(); };
  if (may_be_loaded(at.table, at.name()) && at.table.read(is_on_base) &&
      on_base(at, [&](At real) { return is_loaded_program(at.table, real) ? -ETXTBSY : 0; }) == -ETXTBSY)
    return true;
  if (!at.node.local && is_watched(at)) return false;  // the base itself will say, and a watcher would hear the trial
  const bool could_be_running = at.table.read([&] {
    const Entry& entry = at.table[at.node.entry.ref];
    // A truncation replaces an evicted file with a local one.
    return at.node.local ? entry.state.is_flushed() : truncates && entry.origin.is_created() && !entry.use.is_opened();
  });
  if (!could_be_running || (at.node.local && !may_be_executed(tier_path(at)))) return false;
  const auto try_to_write = [](At path) -> long {
    const Fd file{sys::open(path.dir, path.path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)};
    return file.get();
  };
  return on_base(at, try_to_write) == -ETXTBSY;
}

Result check_closed(Location& at) {
  Table& table = at.table;
  // A flush leaves a file clean unless it has a writer.
  const bool is_dirty = table.read([&] { return table.alive(at.node.local) && table[at.node.local.ref].is_dirty(); });
  if (at.node.kind != Kind::file || !is_dirty || !may_be_executed(tier_path(at))) return 0;
  // The mover keeps a file that it has moved open to write, until it sees that the old copy has no writer.
  if (table.header().migrations_open != 0) ask(table, RequestType::review_moves);
  if (is_open_to_write(tier_path(at))) return -ETXTBSY;
  return ask(table, RequestType::flush_for_kernel, at.node.entry);  // the writer may have gone on since
}

}  // namespace sea::view
