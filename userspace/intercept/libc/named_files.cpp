// Where one function of libc reads a variable, its wrapper flushes the files. Variables that are read from many places,
// or before any wrapper can run, are looked at when a program is executed and whenever it sets them.
#include "intercept/libc/named_files.h"

#include <unistd.h>

#include "intercept/libc/environment.h"
#include "intercept/libc/membership.h"
#include "intercept/programs/libraries.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

using view::for_each_item;
using view::KernelAccess;
using view::Table;

std::string_view value_of(char* const* environment, std::string_view name) {
  const char* value = find_variable(environment, name);
  return value != nullptr ? value : "";
}

// Whoever opens the path reports that it is not there. True if it is managed.
bool flush_joined(Table& table, std::initializer_list<std::string_view> parts, KernelAccess access) {
  const Pooled<PathText> path;
  for (const std::string_view part : parts) *path << part;
  return path->size() > 0 && !path->overflowed() &&
         view::flush_for_kernel(table, path->c_str(), view::Follow::yes, access).is_managed;
}

void flush_file(Table& table, std::string_view path) { flush_joined(table, {path}, KernelAccess::to_read); }

void flush_trees(Table& table, std::string_view list) {
  for_each_item(list, ":", [&](std::string_view top) { flush_joined(table, {top}, KernelAccess::to_write); });
}

void flush_time_zone(Table& table, char* const* environment) {
  std::string_view zone = value_of(environment, "TZ");
  if (starts_with(zone, ":")) zone = after(zone, 1);
  if (starts_with(zone, "/")) return flush_file(table, zone);
  const std::string_view directory = value_of(environment, "TZDIR");
  if (directory.empty()) return;
  // The second has the rules for a zone such as "AAA3BBB", which has summer time and does not say when.
  for (const std::string_view name : {zone.empty() ? "Universal" : zone, std::string_view{"posixrules"}})
    flush_joined(table, {directory, "/", name}, KernelAccess::to_read);
}

// Such a file is written under a name that is not known yet, at any time until the process ends.
void allow_log(Table& table, std::string_view prefix, std::string_view writer) {
  if (flush_joined(table, {prefix}, KernelAccess::path_only)) view::begin_pass_through(table, writer);
}

void follow_sanitizer_options(Table& table, std::string_view options) {
  for_each_item(options, ": ,\t\n", [&](std::string_view option) {
    const std::string_view key = before(option, std::min(option.find('='), option.size()));
    std::string_view value = after(option, std::min(key.size() + 1, option.size()));
    if (value.size() >= 2 && (value[0] == '"' || value[0] == '\'')) value = after(before(value, value.size() - 1), 1);
    if (key == "suppressions" || key == "include" || key == "include_if_exists") flush_file(table, value);
    if (key == "log_path" && value != "stderr" && value != "stdout") allow_log(table, value, "a sanitizer's log");
  });
}

// For the variables that libc reads while the program runs.
void follow_libc_variable(Table& table, char* const* environment, std::string_view name, std::string_view value) {
  if (name == "TZ" || name == "TZDIR") flush_time_zone(table, environment);
  if (name == "HOSTALIASES" || name == "RESOLV_HOST_CONF" || name == "HESIOD_CONFIG") flush_file(table, value);
  if (name == "GCONV_PATH" || name == "GETCONF_DIR") flush_trees(table, value);
  if (name == "MALLOC_TRACE") allow_log(table, value, name);
}

// For those that are read once, as it starts.
void follow_start_variable(Table& table, char* const* environment, std::string_view name, std::string_view value) {
  if (name == "LD_LIBRARY_PATH") view::flush_search_path(table, value);
  if (name == "LD_PRELOAD" || name == "LD_AUDIT")
    for_each_item(value, ": ", [&](std::string_view library) {
      view::flush_search_path(table, before(library, library.rfind('/') + 1));
      view::flush_library_named(table, library);
    });
  if ((name == "LD_DEBUG_OUTPUT" && !value_of(environment, "LD_DEBUG").empty()) ||
      (name == "LD_PROFILE_OUTPUT" && !value_of(environment, "LD_PROFILE").empty()))
    allow_log(table, value, name);
  if (name.ends_with("SAN_OPTIONS")) follow_sanitizer_options(table, value);
}

int after_setting(int result, const char* definition) {
  Table* run = result == 0 ? current_run() : nullptr;
  if (run == nullptr) return result;
  const std::string_view text = definition;
  const std::string_view name = before(text, std::min(text.find('='), text.size()));
  follow_libc_variable(*run, environ, name, value_of(environ, name));
  return result;
}

void flush_converters() {
  if (Table* run = current_run()) flush_trees(*run, value_of(environ, "GCONV_PATH"));
}

// Loading a locale also loads the converter for its character set.
void flush_locales() {
  if (Table* run = current_run()) flush_trees(*run, value_of(environ, "LOCPATH"));
  flush_converters();
}

void flush_date_templates() {
  if (Table* run = current_run()) flush_file(*run, value_of(environ, "DATEMSK"));
}

// In NLSPATH, %N is the catalogue's name. The other escapes depend on the locale, so all that they could match is sent.
void flush_catalogues(Table& table, std::string_view name) {
  for_each_item(value_of(environ, "NLSPATH"), ":", [&](std::string_view pattern) {
    const Pooled<PathText> path;
    size_t escape = pattern.find('%');
    for (; escape != std::string_view::npos && starts_with(after(pattern, escape), "%N"); escape = pattern.find('%')) {
      *path << before(pattern, escape) << name;
      pattern = after(pattern, escape + 2);
    }
    *path << before(pattern, std::min(escape, pattern.size()));
    if (escape == std::string_view::npos) return flush_file(table, path->view());
    flush_joined(table, {before(path->view(), path->view().rfind('/') + 1), "."}, KernelAccess::to_write);
  });
}

}  // namespace

void prepare_named_files(Table& table, char* const* environment) {
  for (char* const* entry = environment; entry != nullptr && *entry != nullptr; ++entry) {
    const char* equals = *entry;
    while (*equals != '=' && *equals != '\0') ++equals;
    if (*equals == '\0') continue;
    const std::string_view name{*entry, equals};
    const std::string_view value = equals + 1;
    follow_libc_variable(table, environment, name, value);
    follow_start_variable(table, environment, name, value);
  }
}

SEA_WRAP(int, setenv, (const char* name, const char* value, int overwrites)) {
  return after_setting(call_next<"setenv">(name, value, overwrites), name);
}
SEA_WRAP(int, putenv, (char* definition)) { return after_setting(call_next<"putenv">(definition), definition); }

// Shells and Perl change the environment by themselves, and then call this.
SEA_WRAP(void, tzset, ()) {
  // Some programs call it for every date that they print, and glibc reads a zone only when TZ has changed.
  static constinit std::atomic<uint64_t> last_zone{0};
  const uint64_t zone = hash_bytes(value_of(environ, "TZ"), 0);
  if (last_zone.load(std::memory_order_relaxed) != zone && in_run()) {  // a stale value costs only a second look
    flush_time_zone(*current_run(), environ);
    last_zone.store(zone, std::memory_order_relaxed);
  }
  next<"tzset", void()>()();
}

SEA_WRAP(void*, getdate, (const char* text)) {
  flush_date_templates();
  return call_next<"getdate", void*>(text);
}
SEA_WRAP(int, getdate_r, (const char* text, void* date)) {
  flush_date_templates();
  return call_next<"getdate_r">(text, date);
}

SEA_WRAP(void*, iconv_open, (const char* to, const char* from)) {
  // glibc reads its list of converters only once.
  static constinit std::atomic<bool> has_read_list{false};
  if (!has_read_list) flush_converters();
  has_read_list = true;
  return next<"iconv_open", void*(const char*, const char*)>()(to, from);
}

SEA_WRAP(char*, setlocale, (int category, const char* name)) {
  if (name != nullptr) flush_locales();
  return next<"setlocale", char*(int, const char*)>()(category, name);
}
SEA_WRAP(void*, newlocale, (int categories, const char* name, void* from)) {
  flush_locales();
  return next<"newlocale", void*(int, const char*, void*)>()(categories, name, from);
}
SEA_ALIAS(__newlocale, newlocale);

SEA_WRAP(void*, catopen, (const char* name, int flags)) {
  const bool is_path = std::strchr(name, '/') != nullptr;
  if (Table* run = current_run()) is_path ? flush_file(*run, name) : flush_catalogues(*run, name);
  if (is_path && needs_kernel_path(name)) return next_on_base<"catopen", void*>(name, flags);
  return next<"catopen", void*(const char*, int)>()(name, flags);
}

// A program that was built with -pg calls this as it exits, to write its profile.
SEA_WRAP(void, _mcleanup, ()) {
  Table* run = current_run();
  if (run == nullptr) return next<"_mcleanup", void()>()();
  const Pooled<PathText> path;
  if (const char* prefix = find_variable(environ, "GMON_OUT_PREFIX")) {
    (*path << prefix << ".").number(sys::process_id());
  } else {
    *path << "gmon.out";
  }
  view::flush_for_kernel(*run, path->c_str(), view::Follow::never, KernelAccess::to_write);
  next<"_mcleanup", void()>()();
  view::notice_write(*run, path->c_str());
}

}  // namespace sea::preload
