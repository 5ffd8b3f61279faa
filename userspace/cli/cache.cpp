// `sea cache`: the copies of inputs that outlive a run.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/commands.h"
#include "run/tiers/places.h"
#include "support/log.h"
#include "support/text.h"
#include "support/units.h"
#include "uring_flusher/cache/source_file.h"

namespace sea::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using mover::NodeCache;
using mover::Warmed;

constexpr int kDocumentVersion = 1;
constexpr size_t kFilesAtOnce = 32;

struct Amount {
  int64_t files = 0;
  int64_t bytes = 0;

  [[nodiscard]] std::string text() const { return counted(files, "file") + " (" + format_size(bytes) + ")"; }
  [[nodiscard]] Json json() const { return {{"files", files}, {"bytes", bytes}}; }
};

int show(bool as_json, const Json& document, const std::string& text) {
  std::puts((as_json ? document.dump(2) : text).c_str());
  return 0;
}

// A run knows a file by its canonical path. Links to directories are followed only where the user names them.
std::vector<std::string> files_below(const Words& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::path top = fs::canonical(path, error);
    if (error) throw Refusal{shell_word(path) + ": " + error.message() + "; name a file or a directory that exists"};
    if (!fs::is_directory(top, error)) {
      files.push_back(top);
      continue;
    }
    for (fs::recursive_directory_iterator at{top, fs::directory_options::skip_permission_denied, error}, end;
         !error && at != end; at.increment(error)) {
      std::error_code ignored;
      const bool is_link = at->is_symlink(ignored);
      if (at->is_regular_file(ignored)) files.push_back(is_link ? fs::canonical(at->path(), ignored) : at->path());
    }
    if (error) log::warn("cannot list all of " + printable(path) + ": " + error.message());
  }
  // A base looks up the names of one directory in turn, so neighbours are kept apart.
  std::ranges::sort(files, {}, [](const std::string& path) { return std::hash<std::string>{}(path); });
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

int warm(NodeCache& cache, const Words& paths, bool as_json, Json document) {
  const std::vector<std::string> files = files_below(paths);
  std::array<Amount, 4> amounts;
  std::mutex mutex;
  size_t next = 0;
  const auto work = [&] {
    for (std::unique_lock lock{mutex}; next < files.size();) {
      const std::string& path = files[next++];
      lock.unlock();
      const Warmed warmed = mover::warm(cache, path);
      lock.lock();
      ++amounts[warmed.outcome].files;
      amounts[warmed.outcome].bytes += warmed.size;
      if (next % kFilesAtOnce == 0 && log::is_terminal())
        log::progress("warming " + with_commas(next) + " of " + counted(files.size(), "file"));
    }
  };
  {
    std::vector<std::jthread> threads;
    while (threads.size() < std::min(kFilesAtOnce, files.size())) threads.emplace_back(work);
  }
  cache.index().end_run();
  std::string text =
      "stored " + amounts[Warmed::stored].text() + "; " + amounts[Warmed::was_there].text() + " were there already";
  if (amounts[Warmed::no_room].files > 0)
    text += "\nno room for " + amounts[Warmed::no_room].text() +
            "; give a larger size, as in --cache DIR:200G, or run `sea cache clear`";
  if (amounts[Warmed::unsuitable].files > 0)
    text += "\nleft out " + counted(amounts[Warmed::unsuitable].files, "file") +
            " that cannot be read, have holes or are changing";
  document.update({{"stored", amounts[Warmed::stored].json()},
                   {"already_there", amounts[Warmed::was_there].json()},
                   {"no_room", amounts[Warmed::no_room].json()},
                   {"left_out", amounts[Warmed::unsuitable].files}});
  return show(as_json, document, text);
}

int cache_command(const Words& words, const std::string& named, bool as_json) {
  const std::string action = words.empty() ? "status" : words[0];
  if (action != "status" && action != "warm" && action != "clear")
    throw Refusal{"sea cache cannot " + shell_word(action) + "; write status, warm PATH... or clear"};
  if ((action == "warm") != (words.size() > 1))
    throw Refusal{action == "warm" ? "name the files or directories to warm: sea cache warm PATH..."
                                   : "sea cache " + action + " takes no path; name the cache with --cache DIR"};
  const run::CacheChoice choice = run::choose_cache(named, action == "warm");
  if (choice.path.empty()) throw Refusal{"no cache is named; add --cache DIR, or set SEA_CACHE"};
  // A smaller size would remove files, which nobody expects of `status`.
  NodeCache cache{choice.path, action == "status" ? 0 : choice.size};
  const std::string directory = printable(NodeCache::directory_in(choice.path));
  Json document{{"version", kDocumentVersion}, {"directory", directory}};
  if (action == "warm") return warm(cache, {words.begin() + 1, words.end()}, as_json, document);
  const mover::CacheIndex::Totals totals = action == "clear" ? cache.index().clear() : cache.index().count();
  const Amount amount{totals.files, totals.bytes};
  document["limit_bytes"] = totals.limit;
  if (action == "clear") {
    document["removed"] = amount.json();
    return show(as_json, document, "removed " + amount.text() + " from " + directory);
  }
  document.update(amount.json());
  return show(as_json, document, directory + " holds " + amount.text() + ", and may hold " + format_size(totals.limit));
}

}  // namespace

void add_cache(Command& sea) {
  Command& command = sea.subcommand("cache", "Show, fill or empty the cache of inputs on this node");
  command.setting("cache", "DIR[:SIZE]", "The cache, as for `sea run` (default: that of the settings)");
  const bool& json = command.flag("--json", "As JSON");
  const Words& words = command.operands("[status | warm PATH... | clear]");
  command.footer("Example:\n  sea cache warm /project/images --cache /local:200G\n");
  command.does([&] { return cache_command(words, setting("cache").text(), json); });
}

}  // namespace sea::cli
