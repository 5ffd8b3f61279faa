#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "support/error.h"
#include "support/log.h"
#include "trace/report/reports.h"

namespace sea::cli {
namespace {

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

}  // namespace

void add_report(Command& sea) {
  Command& command = sea.subcommand("report", "Explain a trace: sea report [OPTIONS] TRACE");
  const bool& json = command.flag("--json", "Everything, as JSON on standard output");
  const std::string& html = command.value("--html", "FILE", "Write a page with charts and a table of files");
  const std::string& perfetto = command.value("--perfetto", "FILE", "Write a timeline for Perfetto");
  const Words& traces = command.operands("TRACE");
  command.does([&] {
    if (traces.size() != 1)
      throw Refusal{"name one trace; write: sea report [--json | --html FILE | --perfetto FILE] TRACE"};
    const trace::Analysis analysis = trace::analyse(traces[0]);
    if (!analysis.warning.empty()) log::warn(analysis.warning);
    if (!html.empty()) write_output(html, traces, [&](std::ostream& out) { trace::write_html(analysis, out); });
    if (!perfetto.empty())
      write_output(perfetto, traces, [&](std::ostream& out) { trace::write_perfetto(analysis, out); });
    if (json) write_output({}, {}, [&](std::ostream& out) { trace::write_json(analysis, out); });
    if (!json && html.empty() && perfetto.empty())
      write_output({}, {}, [&](std::ostream& out) { trace::write_screen(analysis, terminal_columns(), out); });
    return 0;
  });
}

}  // namespace sea::cli
