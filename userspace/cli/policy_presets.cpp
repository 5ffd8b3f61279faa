#include <iomanip>

#include "cli/commands.h"
#include "cli/named_presets.h"
#include "cli/output.h"
#include "policies/rules/parse_error.h"
#include "policies/rules/source_text.h"
#include "support/error.h"

namespace sea::cli {
namespace {

void list_presets(std::ostream& out) {
  for (const auto& [name, preset] : named_presets()) {
    // Its first line says what it is for, if that is a comment.
    const std::string text = policy::plain_text(preset.text(), preset.path);
    const std::string line = text.starts_with('#') ? text.substr(0, text.find('\n')) : "";
    out << std::left << std::setw(11) << printable(name) << ' '
        << policy::readable(line.substr(std::min(line.find_first_not_of("# "), line.size())))
        << (preset.path.empty() ? "" : " (" + printable(preset.path) + ")") << '\n';
  }
}

}  // namespace

void add_policy_presets(Command& policy) {
  Command& command = policy.subcommand("presets", "List the ready-made policies, or print one to edit");
  const Words& names = command.operands("[NAME]");
  command.does([&] {
    if (names.size() > 1) throw Refusal{"name one preset, or none to list them; write: sea policy presets [NAME]"};
    if (names.empty()) {
      write_output({}, {}, [](std::ostream& out) { list_presets(out); });
      return 0;
    }
    const std::string text = preset_named(names[0], "unknown preset " + policy::in_quotes(names[0])).text();
    write_output({}, {}, [&](std::ostream& out) { out << text; });
    return 0;
  });
}

}  // namespace sea::cli
