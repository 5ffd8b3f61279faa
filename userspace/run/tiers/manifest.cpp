#include "run/tiers/manifest.h"

#include <map>

#include "support/fd.h"
#include "support/files.h"
#include "table/header.h"

namespace sea::run {
namespace {

constexpr std::string_view kStart = "sea manifest ";

uint64_t take_version(std::string_view& text) {
  if (!text.starts_with(kStart)) return 0;
  text.remove_prefix(kStart.size());
  return take_number(text);
}

std::string field(std::string_view key, std::string_view value) {
  return std::string{key}.append(" " + std::to_string(value.size()) + '\n').append(value) + '\n';
}

std::string checksum_field(std::string_view text) { return field("checksum", std::to_string(hash_bytes(text, 0))); }

}  // namespace

int Manifest::write(const std::string& directory) const {
  std::string text = std::string{kStart} + std::to_string(view::journal::kVersion) + '\n';
  text += field("id", std::to_string(run_id)) + field("started", std::to_string(started_at)) +
          field("supervisor", std::to_string(supervisor)) + field("boot", boot_id) + field("command", command) +
          field("rules", {reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof(RuleWord)});
  for (const std::string& base : bases) text += field("base", base);
  for (const std::string& tree : software) text += field("software", tree);
  for (const std::string& each : directories) text += field("directory", each);
  for (const int64_t budget : budgets) text += field("budget", std::to_string(budget));
  text += std::string{has_direct_rule ? field("has_direct_rule", "") : ""} +
          (has_pack_rule ? field("has_pack_rule", "") : "") + (spans_nodes ? field("spans_nodes", "") : "");
  const std::string path = std::string{directory}.append(kManifestName);
  const std::string draft = path + ".new";
  const Fd file{sys::open(AT_FDCWD, draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  const int error = file ? write_all(file.get(), text + checksum_field(text)) : file.get();
  return error != 0 ? error : sys::status(SYS_renameat, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str());
}

std::optional<Manifest> Manifest::parse(std::string_view text) {
  std::string_view rest = text;
  if (const uint64_t version = take_version(rest);
      version < view::journal::kOldestVersion || version > view::journal::kVersion)
    return {};
  std::map<std::string_view, std::vector<std::string>> fields;
  while (rest.starts_with('\n') && !rest.starts_with("\nchecksum ")) {
    const std::string_view key = rest.substr(1, rest.find(' ') - 1);
    rest.remove_prefix(std::min(key.size() + 2, rest.size()));
    const uint64_t size = take_number(rest);
    if (size >= rest.size()) return {};
    fields[key].emplace_back(rest.substr(1, size));
    rest.remove_prefix(size + 1);
  }
  if (rest.empty() || rest.substr(1) != checksum_field(text.substr(0, text.size() - rest.size() + 1))) return {};
  const auto one = [&](std::string_view key) { return fields[key].empty() ? std::string{} : fields[key][0]; };
  const auto number = [](std::string_view digits) { return take_number(digits); };
  Manifest manifest{.run_id = number(one("id")),
                    .started_at = static_cast<int64_t>(number(one("started"))),
                    .supervisor = static_cast<int32_t>(number(one("supervisor"))),
                    .boot_id = one("boot"),
                    .command = one("command"),
                    .bases = fields["base"],
                    .directories = fields["directory"],
                    .rules = std::vector<RuleWord>(one("rules").size() / sizeof(RuleWord)),
                    .has_direct_rule = fields.contains("has_direct_rule"),
                    .has_pack_rule = fields.contains("has_pack_rule"),
                    .spans_nodes = fields.contains("spans_nodes"),
                    .software = fields["software"]};
  for (const std::string& budget : fields["budget"]) manifest.budgets.push_back(static_cast<int64_t>(number(budget)));
  one("rules").copy(reinterpret_cast<char*>(manifest.rules.data()), manifest.rules.size() * sizeof(RuleWord));
  return manifest;
}

bool Manifest::is_of_later_version(std::string_view text) { return take_version(text) > view::journal::kVersion; }

}  // namespace sea::run
