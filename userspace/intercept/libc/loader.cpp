// dlopen and dlsym. Where the loader's own calls do not reach the view, the base must have a library first.
#include <link.h>
#include <pthread.h>

#include "intercept/common/trapping.h"
#include "intercept/libc/environment.h"
#include "intercept/libc/membership.h"
#include "intercept/programs/libraries.h"
#include "intercept/programs/loaded_code.h"
#include "intercept/programs/local_code.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

using Lookup = void*(void*, const char*);

constinit std::atomic<bool> has_opened_library{false};

bool loader_sees_view(const view::Table& run) { return view::loads_libraries_locally(run) && trap_dynamic_loader(); }

[[gnu::noinline]] void prepare_library(const char* file) {
  view::Table* run = current_run();
  if (run == nullptr || file == nullptr) return;
  has_opened_library = true;
  if (loader_sees_view(*run)) return;
  view::flush_libraries(*run);
  // The loader searches for a bare name, and replaces $ORIGIN and its kin.
  const bool is_bare = std::strchr(file, '/') == nullptr;
  if (const char* list = is_bare ? find_variable(environ, "LD_LIBRARY_PATH") : nullptr)
    view::flush_library_of_peers(*run, list, file);
  if (is_bare || std::strchr(file, '$') != nullptr) return view::flush_library_named(*run, file);
  if (!view::flush_for_kernel(*run, file, view::Follow::yes, view::KernelAccess::to_read).is_managed) return;
  view::with_location(*run, here(file), view::Follow::yes,
                      [](view::Location& at) { return view::flush_needed_libraries(at), view::Result{}; });
}

[[gnu::noinline]] bool has_other_kernel_path(const char* file) {
  return needs_kernel_path(file) && std::strchr(file, '/') != nullptr && !loader_sees_view(*current_run()) &&
         view::KernelPath{*current_run(), file}.differs();
}

[[gnu::noinline]] void* dlmopen_on_base(long space, const char* file, int flags) {
  return next<"dlmopen", void*(long, const char*, int)>()(space, view::KernelPath{*current_run(), file}.c_str(), flags);
}

// next<>() can call dlsym, so this one is found by its version. That gives glibc's, which then finds any in between.
[[gnu::noinline]] Lookup* next_dlsym() {
  static constinit std::atomic<Lookup*> found{nullptr};
  Lookup* lookup = found.load(std::memory_order_relaxed);  // racing threads store the same value
  if (lookup == nullptr) {
    lookup = reinterpret_cast<Lookup*>(next<"dlsym", Lookup, SEA_FIRST_GLIBC>()(RTLD_NEXT, "dlsym"));
    found.store(lookup, std::memory_order_relaxed);
  }
  return lookup;
}

// The path of the library that holds an address. Empty for the program, and for another of dlmopen's name spaces.
const char* library_at(const void* address) {
  struct Search {
    uintptr_t address;
    const char* path;
  } search{reinterpret_cast<uintptr_t>(address), ""};
  const auto look_in = [](dl_phdr_info* object, size_t, void* argument) {
    auto& wanted = *static_cast<Search*>(argument);
    const bool holds = std::any_of(object->dlpi_phdr, object->dlpi_phdr + object->dlpi_phnum, [&](const auto& segment) {
      return segment.p_type == PT_LOAD && wanted.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    });
    if (holds) wanted.path = object->dlpi_name;
    return holds ? 1 : 0;
  };
  dl_iterate_phdr(look_in, &search);
  return search.path;
}

// Before 2.34, glibc came in several parts.
bool is_in_glibc(const void* address) {
  const std::string_view name = last_component(library_at(address));
  return name == "libc.so.6" || name == "libpthread.so.0" || name == "libdl.so.2";
}

bool is_in_preload_library(const void* address) {
  const char* preloads = find_variable(environ, "LD_PRELOAD");
  const std::string_view name = last_component(library_at(address));
  return preloads != nullptr && !name.empty() && std::string_view{preloads}.find(name) != std::string_view::npos;
}

// A handle leads past the preload libraries to glibc's own function, so the wrapper is given in its place. But whoever
// wraps a function too may be asking for the real one, and would be called back by ours without end.
[[gnu::noinline]] void* look_up_in_library(void* handle, const char* name, const void* caller) {
  void* found = next_dlsym()(handle, name);
  if (found == nullptr || !in_run() || !is_in_glibc(found) || is_in_preload_library(caller)) return found;
  const int saved = errno;
  void* wrapper = find_own(name);
  if (wrapper != nullptr && !is_in_glibc(next_dlsym()(RTLD_NEXT, name))) wrapper = nullptr;
  dlerror();  // callers take an error here for the failure of their own lookup
  errno = saved;
  return wrapper != nullptr ? wrapper : found;
}

// For RTLD_DEEPBIND, RTLD_NEXT and dlvsym, which can find glibc's definitions before any preload library's.
[[gnu::noinline]] void cover_glibc() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    next_dlsym();
    if (in_run() && !redirect_glibc_symbols()) view::begin_pass_through(*current_run(), program_invocation_short_name);
  });
}

// Another name space has a glibc of its own, which only the trap can serve.
[[gnu::noinline]] void prepare_name_space(long space) {
  if (space != LM_ID_BASE && in_run() && !traps_other_name_spaces())
    view::begin_pass_through(*current_run(), "dlmopen");
}

// dlopen cannot act once the library is in, but its caller needs dlsym to reach any of the new code.
[[gnu::noinline]] void review_libraries() {
  if (!has_opened_library || trap_loaded_code()) return;
  if (view::Table* run = current_run()) view::review_loaded_code(*run);
}

}  // namespace

// These must end in a jump, not a call: the loader takes $ORIGIN, the search path and the meaning of RTLD_NEXT and
// RTLD_DEFAULT from its return address.
SEA_WRAP(void*, dlopen, (const char* file, int flags)) {
  prepare_library(file);
  if ((flags & RTLD_DEEPBIND) != 0) cover_glibc();
  if (has_other_kernel_path(file)) return next_on_base<"dlopen", void*>(file, flags);
  return next<"dlopen", void*(const char*, int)>()(file, flags);
}

SEA_WRAP(void*, dlmopen, (long space, const char* file, int flags)) {
  prepare_library(file);
  prepare_name_space(space);
  if ((flags & RTLD_DEEPBIND) != 0) cover_glibc();
  if (has_other_kernel_path(file)) return dlmopen_on_base(space, file, flags);
  return next<"dlmopen", void*(long, const char*, int)>()(space, file, flags);
}

SEA_WRAP(void*, dlsym, (void* handle, const char* name)) {
  // Allocators and sanitizers ask for RTLD_NEXT while they start, when little else may be called.
  if (handle != RTLD_NEXT) review_libraries();
  if (handle == RTLD_NEXT && has_joined() && find_own(name) != nullptr) cover_glibc();
  if (handle == RTLD_NEXT || (handle == RTLD_DEFAULT && !is_hidden_here(name))) return next_dlsym()(handle, name);
  return look_up_in_library(handle, name, __builtin_return_address(0));
}

SEA_WRAP(void*, dlvsym, (void* handle, const char* name, const char* version)) {
  if ((handle != RTLD_NEXT || has_joined()) && find_own(name) != nullptr) cover_glibc();
  return next<"dlvsym", void*(void*, const char*, const char*)>()(handle, name, version);
}

}  // namespace sea::preload
