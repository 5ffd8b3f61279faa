// Fetches the Python modules that the job is about to import, by reading the imports of those that it has begun on.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "policies/schedule/python_source.h"
#include "uring_flusher/prefetch/directory_scanner.h"
#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

class ImportFollower {
 public:
  ImportFollower(Context& context, Fetcher& fetcher)
      : context_{context},
        fetcher_{fetcher},
        scanner_{context},
        listing_{context.loop},
        fetching_{context.loop, context.shares.depth} {}

  // The job has opened this file for the first time. False if that is no part of an import.
  bool note_read(const Placed& file);
  // The module of this compiled file has been seen to in another way.
  void pass_over(Handle<Entry> directory, std::string_view module) { visited_.emplace(directory.serial, module); }

  // The module whose compiled file has this name, or nothing.
  static std::string_view module_of_compiled(std::string_view name);
  static constexpr std::string_view kCompiledDirectory = "__pycache__";

 private:
  using Names = std::map<std::string, DirectoryScanner::Name, std::less<>>;

  Task<const Names*> names_in(Handle<Entry> directory);
  Task<> begin_at(Handle<Entry> directory, std::string module);
  // Starts on a module, and gives its directory if it is a package.
  Task<Handle<Entry>> load(Handle<Entry> directory, std::string name);
  void start(Handle<Entry> directory, const std::string& module);
  Task<> visit(Handle<Entry> directory, std::string module);
  Task<> fetch_compiled(Handle<Entry> compiled, std::string module);
  Task<> fetch(Handle<Entry> entry);
  Task<> follow(Handle<Entry> directory, schedule::PythonImport import);

  Context& context_;
  Fetcher& fetcher_;
  DirectoryScanner scanner_;
  KeyedSemaphore listing_;
  KeyedSemaphore fetching_;
  std::map<uint32_t, Names> listings_;
  std::set<std::pair<uint32_t, std::string>> visited_;
  std::vector<Handle<Entry>> roots_;  // the directories on the search path in which the job has found a module
  std::string ending_;                // of the compiled files that this job's Python reads
  size_t modules_left_ = 256;         // each that the job imports earns more
};

}  // namespace sea::mover
