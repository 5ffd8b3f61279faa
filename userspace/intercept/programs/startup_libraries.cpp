#include "intercept/programs/startup_libraries.h"

#include "intercept/programs/libraries.h"
#include "intercept/programs/library_needs.h"
#include "intercept/programs/local_code.h"
#include "intercept/programs/program.h"
#include "support/fd.h"

namespace sea::view {
namespace {

// Each file that is read may cost a request, so after this many it is cheaper to flush once and be done.
constexpr uint32_t kMostReadsBetweenFlushes = 64;
constexpr std::string_view kSystemDirectories =
    "/usr/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:/usr/lib64:/lib64:/usr/local/lib";

// An empty item stands for it.
bool names_working_directory(std::string_view list) {
  return starts_with(list, ":") || list.ends_with(':') || list.find("::") != std::string_view::npos;
}

// Whether these variables could lead the loader to a library that the job has made.
bool leads_loader_to_base(Table& table, char* const* environment) {
  bool leads = false;
  for (; environment != nullptr && *environment != nullptr && !leads; ++environment) {
    const std::string_view definition = *environment;
    if (!starts_with(definition, "LD_")) continue;
    const std::string_view list = after(definition, definition.find('=') + 1);
    leads = names_working_directory(list);
    for_each_item(list, ":; ", [&](std::string_view item) {
      const Pooled<PathText> path;
      const Location at{table, {AT_FDCWD, (*path << item).c_str()}, Follow::yes};
      leads |= item[0] != '/' || item.find('$') != std::string_view::npos || at.managed || at.met_a_base;
    });
  }
  return leads;
}

bool find_real_path(int file, PathText& real) {
  const long size = sys::readlink(AT_FDCWD, descriptor_path(file).c_str(), real.data(), PathText::capacity());
  real.resize(std::max(size, 0L));
  return size > 0;
}

bool find_real_path(const char* path, PathText& real) {
  return find_real_path(Fd{sys::open(AT_FDCWD, path, O_PATH | O_CLOEXEC)}.get(), real);
}

[[gnu::noinline]] void flush_run_path(Table& table, const char* program) {
  const Fd file{sys::open(AT_FDCWD, program, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  for_each_need(file.get(), [&](LoaderNeed need, std::string_view text) {
    const Pooled<PathText> real;
    if (need != LoaderNeed::library && find_real_path(file.get(), *real))
      flush_search_path(table, text, before(real->view(), real->view().rfind('/') + 1));
  });
}

// Texts in the order in which they were first added.
class TextSet {
 public:
  void add(std::string_view text) {
    bool is_new = true;
    for_each(all(), [&](std::string_view known) { is_new &= known != text; });
    if (is_new) *texts_ << text << kEnd;
  }
  // What is added later extends this view, and does not move it.
  [[nodiscard]] std::string_view all() const { return texts_->view(); }
  [[nodiscard]] bool overflowed() const { return texts_->overflowed(); }
  static void for_each(std::string_view part, FunctionRef<void(std::string_view)> visit) {
    for_each_item(part, kEnd, visit);
  }

 private:
  static constexpr std::string_view kEnd{"\0", 1};
  Pooled<PathText> texts_;
};

// Looks for every library that a program needs, directly or not, in every directory that any of them names, so that
// the order of the loader's own search does not matter.
class StartupSearch {
 public:
  explicit StartupSearch(Table& table) : table_{table} {}

  // False if the loader could meet something that the base has not got yet, or if that cannot be told.
  bool finds_no_change(const char* program, char* const* environment) {
    add_variables(environment);
    const Pooled<PathText> real;
    is_clear_ &= find_real_path(program, *real) && read(real->c_str());
    look_for_all();
    // What a library of the system's needs can come from a base too.
    reads_system_ = true;
    add_directories(kSystemDirectories, {});
    look_for_all();
    return is_clear_ && found_.all().size() == names_.all().size();
  }

 private:
  void add_variables(char* const* environment) {
    for (; environment != nullptr && *environment != nullptr; ++environment) {
      const std::string_view definition = *environment;
      const std::string_view list = after(definition, definition.find('=') + 1);
      if (starts_with(definition, "LD_LIBRARY_PATH=")) add_directories(list, {});
      if (starts_with(definition, "LD_PRELOAD=") || starts_with(definition, "LD_AUDIT="))
        for_each_item(list, ": ", [&](std::string_view name) { add_name(name); });
    }
  }

  // By name, which also covers a library that is gone, and one that only ld.so.cache leads to.
  void add_name(std::string_view name) {
    is_clear_ &= !table_.header().changed_libraries.may_have(hash_bytes(last_component(name), 0)) &&
                 (starts_with(name, "/") || name.find('/') == std::string_view::npos) &&
                 name.find('$') == std::string_view::npos;
    names_.add(name);
  }

  void add_directories(std::string_view list, std::string_view origin) {
    is_clear_ &= !names_working_directory(list);
    for_each_item(list, ":;", [&](std::string_view item) {
      const Pooled<PathText> path;
      expand_origin(item, origin, *path) << "/.";
      is_clear_ &= !path->overflowed() && path->view()[0] == '/' && path->view().find('$') == std::string_view::npos;
      const Pooled<PathText> real;
      if (is_clear_ && exists_unchanged(path->c_str()) && find_real_path(path->c_str(), *real))
        directories_.add(real->view());
    });
  }

  // The loader prefers a build for this kind of processor, in a subdirectory.
  void look_for_variants(std::string_view directory) {
    for (const std::string_view name : {"glibc-hwcaps", "tls", "haswell", "x86_64"}) {
      const Pooled<PathText> path;
      if (is_clear_ && exists_unchanged((*path << directory << "/" << name).c_str())) is_clear_ = false;
    }
  }

  // True if something may be there for the loader to find.
  bool exists_unchanged(const char* path) {
    const Location at{table_, {AT_FDCWD, path}, Follow::yes};
    if (!at.met_a_base) return sys::call(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
    const bool is_missing = at.error != 0 || (at.managed && at.node.kind == Kind::none);
    const bool is_behind = !is_missing && at.managed && at.node.local && table_.read([&] {
      return at.node.kind == Kind::directory ? at.node.in_tier : table_[at.node.local.ref].is_dirty();
    });
    // A link that leads nowhere may still lead to something on the base.
    is_clear_ &= !at.first_dirty && !is_behind && !(is_missing && at.has_followed_link());
    return is_clear_ && !is_missing;
  }

  bool read(const char* path) {
    const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (!file) return false;
    if (!reads_system_) is_clear_ &= ++table_.header().reads_to_spare_flush <= kMostReadsBetweenFlushes;
    const std::string_view whole = path;
    for_each_need(file.get(), [&](LoaderNeed need, std::string_view text) {
      need == LoaderNeed::library ? add_name(text) : add_directories(text, before(whole, whole.rfind('/') + 1));
    });
    return true;
  }

  void look_for(std::string_view name, std::string_view directory) {
    const Pooled<PathText> path;
    *path << directory << "/" << name;
    if (is_clear_ && exists_unchanged(path->c_str()) && read(path->c_str())) found_.add(name);
  }

  void look_for_all() {
    while (is_clear_ && (names_done_ < names_.all().size() || directories_done_ < directories_.all().size())) {
      const std::string_view names = names_.all();
      const std::string_view directories = directories_.all();
      if (!reads_system_)
        TextSet::for_each(after(directories, directories_done_),
                          [&](std::string_view each) { look_for_variants(each); });
      TextSet::for_each(names, [&](std::string_view name) {
        const bool is_new = name.data() >= names.data() + names_done_;
        if (starts_with(name, "/")) return is_new ? look_for(name, {}) : void();
        TextSet::for_each(after(directories, is_new ? 0 : directories_done_),
                          [&](std::string_view directory) { look_for(name, directory); });
      });
      names_done_ = names.size();
      directories_done_ = directories.size();
      is_clear_ &= !names_.overflowed() && !directories_.overflowed();
    }
  }

  Table& table_;
  TextSet names_;
  TextSet found_;  // of those
  TextSet directories_;
  size_t names_done_ = 0;  // bytes of each set whose pairs have all been looked for
  size_t directories_done_ = 0;
  bool reads_system_ = false;
  bool is_clear_ = true;
};

[[gnu::noinline]] bool starts_without_flush(Table& table, const char* path, char* const* environment) {
  const State& state = table.state();
  return state.library_changes != state.library_changes_flushed && !state.has_unflushed_old_links() &&
         loads_libraries_locally(table) && may_trap(table) && StartupSearch{table}.finds_no_change(path, environment);
}

}  // namespace

int flush_startup_libraries(Table& table, const char* path, char* const* environment) {
  const State& state = table.state();
  // Workflow engines make links by the thousand, so only those on the program's way are flushed.
  if (state.library_changes == 0 && state.has_made_link && !is_system_program(path)) flush_run_path(table, path);
  if (state.library_changes == 0 && !state.has_unflushed_old_links()) return 0;
  // The loader, when it is run as a command, takes both the program and where to search from its arguments.
  if (!is_glibc_loader(last_component(path)) &&
      ((is_system_program(path) && !leads_loader_to_base(table, environment)) ||
       starts_without_flush(table, path, environment)))
    return 0;
  table.header().reads_to_spare_flush = 0;
  return flush_libraries(table);
}

}  // namespace sea::view
