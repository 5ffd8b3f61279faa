#include "run/job.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "intercept/programs/execution.h"
#include "intercept/programs/program.h"
#include "launch/node.h"
#include "support/error.h"
#include "support/files.h"
#include "support/processes.h"
#include "view/pass_through.h"

namespace sea::run {
namespace {

int execute_in_view(view::Table& table, const char* path, char* const* arguments) {
  const long result =
      view::with_kernel_paths(table, {path, arguments, environ}, [&](const view::Execution& real) -> long {
        const view::PreparedExec prepared = view::prepare_exec(table, real.path, real.arguments, real.environment);
        if (prepared.error != 0) return prepared.error;
        if (prepared.needs_loader) return view::execute_in_loader(table, real);
        execve(real.path, real.arguments, real.environment);
        return -errno;
      });
  return static_cast<int>(-result);
}

// What is in a mount directory, or was left in a tier, is only in the view.
bool exists_in_view(view::Table& table, const std::string& path) {
  return access(path.c_str(), F_OK) == 0 ||
         view::with_location(table, {AT_FDCWD, path.c_str()}, view::Follow::yes, [](view::Location& at) -> long {
           return at.managed ? at.node.kind != view::Kind::none
                             : !at.kernel_agrees && access(at.for_kernel().path, F_OK) == 0;
         }) == 1;
}

std::string other_preloads() {
  std::string text = variable("LD_PRELOAD");
  std::replace(text.begin(), text.end(), ' ', ':');
  std::string others;
  for (const std::string& library : split(text, ':')) {
    const std::string_view name = last_component(library);
    if (!library.empty() && name != "libsea.so" && name != view::kOriginalLibrary)
      others += (others.empty() ? "" : ":") + library;
  }
  return others;
}

struct Writer {
  pid_t process;
  std::string path;
};

// The first process, of those that outlived the job, with a file open to write whose path is `wanted`.
std::optional<Writer> find_leftover_writer(const view::Table& table, std::initializer_list<const char*> listings,
                                           FunctionRef<bool(const std::string&)> wanted) {
  std::vector<pid_t> leftovers = children_of(table.settings().supervisor);
  std::erase(leftovers, getpid());
  for (size_t index = 0; index < leftovers.size(); ++index) {
    const pid_t process = leftovers[index];
    for (const pid_t child : children_of(process)) leftovers.push_back(child);
    for (const char* listing : listings) {
      for (const std::string& name : list_directory(proc_path(process, listing))) {
        const std::string link = proc_path(process, listing) + name;
        std::string path = read_link(link);
        struct stat description {};  // the link's mode is the descriptor's
        const bool writes = lstat(link.c_str(), &description) == 0 && (description.st_mode & S_IWUSR) != 0;
        if (writes && wanted(path)) return Writer{process, std::move(path)};
      }
    }
  }
  return {};
}

using DirectoryFunction = const char*();
DirectoryFunction* preloaded_library() {
  return reinterpret_cast<DirectoryFunction*>(dlsym(RTLD_DEFAULT, "sea_run_directory"));
}

}  // namespace

void become_job_in_run(const std::vector<std::string>& command, view::Table& table, const Inheritance& inheritance,
                       JobObserver& observer) {
  observer.enter();
  // Last, so that other preload libraries see the job's own paths.
  const std::string others = other_preloads();
  setenv("LD_PRELOAD", (others + (others.empty() ? "" : ":")).append(table[table.settings().library]).c_str(), 1);
  setenv(view::kRunVariable, table.directory().data(), 1);
  become_job(
      command, &inheritance,
      [&](const char* path, char* const* arguments) { return execute_in_view(table, path, arguments); },
      [&](const std::string& path) { return exists_in_view(table, path); });
}

std::vector<std::string> note_inherited_files(view::Table& table) {
  std::vector<std::string> inherited;
  view::note_inherited_files(table, [&](std::string_view path) { inherited.emplace_back(path); });
  return inherited;
}

std::string file_written_by_leftovers(const view::Table& table, const std::vector<std::string>& inherited) {
  const view::Settings& settings = table.settings();
  const auto is_managed = [&](const std::string& path) {
    return std::any_of(settings.bases.begin(), settings.bases.begin() + settings.base_count,
                       [&](const view::Base& base) { return is_within(path, table[base.path]); });
  };
  const auto writer = find_leftover_writer(table, {"/fd/"}, [&](const std::string& path) {
    return is_managed(path) && !path.ends_with(" (deleted)") &&
           std::count(inherited.begin(), inherited.end(), path) == 0;
  });
  return writer ? writer->path : "";
}

pid_t leftover_writing(view::Table& table, const std::string& file) {
  const auto writer = find_leftover_writer(table, {"/fd/", "/map_files/"}, [&](const std::string& path) {
    PathText in_view;
    return path == file || (view::path_in_view(table, path, in_view) && in_view.view() == file);
  });
  return writer ? writer->process : 0;
}

std::string enclosing_run() {
  const char* directory = preloaded_library() != nullptr ? preloaded_library()() : nullptr;
  return directory != nullptr ? directory : variable(view::kRunVariable);
}

void remove_run_from_environment() {
  unsetenv(view::kRunVariable);
  other_preloads().empty() ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", other_preloads().c_str(), 1);
}

int execute_outside_run(const std::vector<std::string>& command) {
  remove_run_from_environment();
  // Not through libc, whose wrapper would put the library back.
  return static_cast<int>(-sys::call(SYS_execve, command[0].c_str(), as_arguments(command).data(), environ));
}

void leave_enclosing_run() {
  view::Table outer;
  if (const std::string directory = enclosing_run(); !directory.empty() && outer.attach(directory) == 0) {
    const int error = view::begin_pass_through(outer, "sea run");
    outer.detach();
    if (error != 0)
      throw Refusal{"the enclosing run cannot flush its files (" + std::generic_category().message(-error) +
                    "); see its messages"};
  }
  unsetenv(view::kRunVariable);
  if (preloaded_library() == nullptr || preloaded_library()() == nullptr) return;
  std::vector<std::string> arguments = split(read_file("/proc/self/cmdline").value_or(""), '\0');
  arguments.pop_back();
  // `sea-trace` goes by its name.
  if (last_component(arguments[0]) == "sea-trace") arguments.insert(arguments.begin() + 1, "trace");
  arguments[0] = own_program();
  throw Refusal{IoError{execute_outside_run(arguments), "restart", own_program()}.message()};
}

}  // namespace sea::run
