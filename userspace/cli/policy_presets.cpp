#include <iomanip>

#include "cli/commands.h"
#include "cli/output.h"
#include "policies/presets/presets.h"
#include "policies/rules/parse_error.h"
#include "support/error.h"

namespace sea::cli {
namespace {

void list_presets(std::ostream& out) {
  for (const policy::Preset& preset : policy::presets())
    out << std::left << std::setw(12) << preset.name << preset.summary() << '\n';
}

}  // namespace

void add_policy_presets(Command& policy) {
  Command& command = policy.subcommand("presets", "List the built-in policies, or print one to edit");
  const Words& names = command.operands("[NAME]");
  command.does([&] {
    if (names.size() > 1) throw Refusal{"name one preset, or none to list them; write: sea policy presets [NAME]"};
    if (names.empty()) {
      write_output({}, {}, [](std::ostream& out) { list_presets(out); });
      return 0;
    }
    const policy::Preset* preset = policy::find_preset(names[0]);
    if (preset == nullptr)
      throw Refusal{"unknown preset " + policy::in_quotes(names[0]) + "; " + policy::suggest_preset(names[0])};
    write_output({}, {}, [&](std::ostream& out) { out << preset->text; });
    return 0;
  });
}

}  // namespace sea::cli
