#include "cli/status_screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <sstream>

#include "run/tiers/run_directory.h"
#include "support/text.h"
#include "support/units.h"

namespace sea::cli {
namespace {

using run::RunReport;

std::string gauge(int64_t used, int64_t budget) {
  constexpr int64_t kWidth = 20;
  const int64_t filled =
      std::clamp<int64_t>((used + budget / kWidth - 1) / std::max<int64_t>(budget / kWidth, 1), 0, kWidth);
  return '[' + std::string(filled, '#') + std::string(kWidth - filled, '.') + ']';
}

uint64_t each_second(uint64_t now, uint64_t before, Nanoseconds elapsed) {
  return now > before ? std::llround(static_cast<double>(now - before) * kSecond / static_cast<double>(elapsed)) : 0;
}

std::string rates(const RunReport& report, const RunReport& earlier, Nanoseconds elapsed) {
  const auto rate = [&](uint64_t RunReport::*count) { return each_second(report.*count, earlier.*count, elapsed); };
  return "  rates    making " + counted(rate(&RunReport::files_created), "file") + "/s; flushing " +
         counted(rate(&RunReport::files_flushed), "file") + "/s, " + format_size(rate(&RunReport::bytes_flushed)) +
         "/s; fetching " + format_size(rate(&RunReport::bytes_prefetched)) + "/s\n";
}

std::string busiest_files(const RunReport& report, const RunReport* earlier, Nanoseconds elapsed) {
  constexpr size_t kMostFiles = 5;
  std::vector<std::pair<uint64_t, const RunReport::File*>> files;
  uint32_t latest_before = 0;
  for (size_t index = 0; earlier != nullptr && index < earlier->files.size(); ++index)
    latest_before = std::max(latest_before, earlier->files[index].serial);
  for (const RunReport::File& file : report.files) {
    // One that the earlier report lacks has grown from nothing only if it is new.
    int64_t before = earlier != nullptr && file.serial > latest_before ? 0 : file.bytes;
    for (size_t index = 0; earlier != nullptr && index < earlier->files.size(); ++index) {
      if (earlier->files[index].serial == file.serial) before = earlier->files[index].bytes;
    }
    files.emplace_back(each_second(file.bytes, before, elapsed), &file);
  }
  std::ranges::stable_sort(files, std::greater{}, [](const auto& each) {
    return std::pair{each.first, each.second->bytes};
  });
  files.resize(std::min(files.size(), kMostFiles));
  std::ostringstream text;
  for (const auto& [growth, file] : files) {
    const bool is_below = report.bases.size() == 1 && is_within(file->path, report.bases[0]);
    text << (text.tellp() == 0 ? "  files  " : "         ") << std::setw(10) << format_size(file->bytes);
    if (earlier != nullptr) text << std::setw(13) << (growth > 0 ? '+' + format_size(growth) + "/s" : "");
    text << "  " << printable(is_below ? after(file->path, report.bases[0].size() + 1) : file->path)
         << (file->stays_local ? " (stays local)\n" : "\n");
  }
  return text.str();
}

}  // namespace

std::string describe_run(const run::RunStatus& status, const RunReport* earlier, Nanoseconds elapsed) {
  const auto& [report, state] = status;
  std::string text = state + " (pid " + std::to_string(report.supervisor) + ", started " +
                     format_duration((time(nullptr) - report.started_at) * kSecond) + " ago): " + report.command + '\n';
  text += "  run      " + report.id() + (report.job.empty() ? "" : ", in job " + printable(report.job)) + '\n';
  for (const std::string& base : report.bases) text += "  base     " + printable(base) + '\n';
  for (const RunReport::Tier& tier : report.tiers)
    text += "  tier     " + printable(tier.path) + ": " + format_size(tier.used) + " of " + format_size(tier.budget) +
            ' ' + gauge(tier.used, tier.budget) + '\n';
  text += "  flushed  " + run::amount(report.files_flushed, report.bytes_flushed) + '\n';
  text += "  backlog  " + run::amount(report.backlog_files, report.backlog_bytes) + ", " +
          counted(report.backlog_removals, "deletion") + '\n';
  if (earlier != nullptr) text += rates(report, *earlier, elapsed);
  text += busiest_files(report, earlier, elapsed);
  if (report.writes_through) text += "  writing through, for a program that Sea cannot see into\n";
  if (report.errors > 0)
    text += "  errors   " + std::to_string(report.errors) + ", the last: " + report.last_error + '\n';
  if (state == "dead") text += "  to save its files: " + run::recover_command(report.directory) + '\n';
  return text;
}

void redraw(const std::string& text) {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  std::istringstream lines{text};
  // The terminal itself cuts long lines while wrapping is off, since it alone knows how wide each character is.
  std::string frame = "\033[H\033[?7l";
  int row = 1;
  for (std::string line; std::getline(lines, line) && row != size.ws_row; ++row) frame += "\033[2K" + line + '\n';
  std::fputs((frame + "\033[?7h\033[J").c_str(), stdout);
}

}  // namespace sea::cli
