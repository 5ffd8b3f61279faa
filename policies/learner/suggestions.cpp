#include "policies/learner/suggestions.h"

#include <algorithm>

#include "policies/learner/shapes.h"

namespace sea::learner {
namespace {

constexpr uint64_t kFewestToPack = 200;
constexpr uint64_t kLargestToPack = 256 << 10;  // on average

struct Contents {
  Tally kept;
  Tally read_back;
};

bool looks_like_work(std::string_view name, const Contents& contents) {
  const bool named_so = name.starts_with("work") || name == "tmp" || name == "temp" || name == "scratch";
  return named_so || 2 * contents.read_back.bytes > contents.kept.bytes;
}

// By the globs of the directories at the top of the bases.
std::map<std::string, Contents> kept_by_directory(const Observations& seen) {
  std::map<std::string, Contents> directories;
  for (const Name& name : seen.names) {
    if (name.fate != Fate::kept) continue;
    const std::vector<Token> tokens = tokenize(name, seen);
    const auto slash = std::ranges::find(tokens, Token::slash, &Token::kind);
    Contents& contents = directories[slash == tokens.end() ? "" : exact_glob({tokens.begin(), slash})];
    contents.kept.add(name);
    if (name.read_back) contents.read_back.add(name);
  }
  return directories;
}

}  // namespace

std::vector<Suggestion> suggest(const Observations& seen) {
  const std::map<std::string, Contents> directories = kept_by_directory(seen);
  Suggestion scratch{.action = "scratch"};
  Suggestion pack{.action = "pack"};
  for (const auto& [glob, contents] : directories) {
    const Tally& kept = contents.kept;
    if (glob.empty() || glob.size() > kLongestGlob) continue;
    if (directories.size() > 1 && looks_like_work(glob, contents) && kept.bytes > scratch.kept.bytes)
      scratch = {glob + "/**", scratch.action, kept};
    if (kept.files >= kFewestToPack * seen.jobs.size() && kept.bytes / kept.files <= kLargestToPack &&
        kept.files > pack.kept.files)
      pack = {glob, pack.action, kept};
  }
  std::vector<Suggestion> suggestions{scratch, pack};
  std::erase_if(suggestions, [](const Suggestion& each) { return each.glob.empty(); });
  return suggestions;
}

}  // namespace sea::learner
