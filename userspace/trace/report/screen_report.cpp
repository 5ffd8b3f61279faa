#include <algorithm>
#include <sstream>

#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/findings.h"
#include "trace/report/reports.h"

namespace sea::trace {
namespace {

constexpr size_t kTopCount = 4;
constexpr size_t kNumberWidth = 11;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }
size_t width_of(std::string_view text) { return std::count_if(text.begin(), text.end(), starts_character); }

// The end of a path says more than its start.
std::string keep_end(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string{text};
  size_t start = text.size();
  for (size_t kept = 0; kept + 3 < width;) kept += starts_character(text[--start]) ? 1 : 0;
  return "..." + std::string{text.substr(start)};
}

std::string keep_start(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string{text};
  size_t end = 0;
  for (size_t kept = 0; kept + 3 < width || !starts_character(text[end]); ++end)
    kept += starts_character(text[end]) ? 1 : 0;
  return std::string{text.substr(0, end)} + "...";
}

std::string percent(double part, double whole) {
  return std::to_string(static_cast<int>(whole > 0 ? std::min(part / whole, 1.0) * 100 + 0.5 : 0)) + "%";
}

template <class Item, class Items, class Wanted>
std::vector<const Item*> busiest(const Items& items, const Wanted& wanted) {
  std::vector<const Item*> top;
  for (const Item& item : items) {
    if (item.traffic.calls > 0 && wanted(item)) top.push_back(&item);
  }
  const auto end = top.begin() + static_cast<ptrdiff_t>(std::min(top.size(), kTopCount));
  std::partial_sort(top.begin(), end, top.end(),
                    [](const Item* a, const Item* b) { return a->traffic.time > b->traffic.time; });
  top.erase(end, top.end());
  return top;
}

class Screen {
 public:
  Screen(const Analysis& analysis, size_t columns, std::ostream& out)
      : analysis_{analysis}, columns_{std::clamp<size_t>(columns, 80, 120)}, out_{out} {}

  void write() {
    write_summary();
    write_tables();
    out_ << '\n';
    if (analysis_.findings.empty()) paragraph("Findings", "None.");
    for (const Finding& finding : analysis_.findings)
      paragraph("Finding", finding.kind + ": " + finding.evidence + " " + finding.cure);
    if (analysis_.is_audited()) paragraph("Audit", describe_audit(analysis_, kTopCount));
    if (!analysis_.blind_spots().empty()) paragraph("Unseen", analysis_.blind_spots());
  }

 private:
  void paragraph(const std::string& label, const std::string& text) {
    constexpr size_t kLabelWidth = 10;
    std::string line = label + std::string(kLabelWidth - 1 - label.size(), ' ');
    std::istringstream words{text};
    for (std::string word; std::getline(words, word, ' ');) {
      if (line.size() >= kLabelWidth && width_of(line) + 1 + width_of(word) > columns_) {
        out_ << line << '\n';
        line.assign(kLabelWidth - 1, ' ');
      }
      line += " " + word;
    }
    out_ << line << '\n';
  }

  void row(const std::string& name, const std::string& remark, const std::array<std::string, 4>& numbers) {
    constexpr size_t kRemarkWidth = 13;
    const size_t room = columns_ - kRemarkWidth - numbers.size() * kNumberWidth;
    const auto right = [](const std::string& text, size_t width) {
      return std::string(std::max(width, text.size() + 1) - text.size(), ' ') + text;
    };
    const std::string shown = name.starts_with("  ") ? "  " + keep_end(name.substr(2), room - 2) : name;
    out_ << shown << std::string(room - std::min(room, width_of(shown)), ' ') << right(remark, kRemarkWidth);
    for (const std::string& number : numbers) out_ << right(number, kNumberWidth);
    out_ << '\n';
  }

  void row(const std::string& name, const std::string& remark, const Traffic& traffic) {
    const auto size = [](uint64_t bytes) { return bytes > 0 ? format_size(bytes) : "-"; };
    row("  " + name, remark,
        {size(traffic.bytes_read), size(traffic.bytes_written), with_commas(traffic.calls),
         format_duration(traffic.time)});
  }

  void heading(const std::string& title, const std::string& remark) {
    out_ << '\n';
    row(title, remark, {"read", "written", "calls", "time"});
  }

  void write_summary() {
    const Analysis& job = analysis_;
    std::string command;
    for (const std::string& word : job.beginning.command) command += (command.empty() ? "" : " ") + shell_word(word);
    out_ << keep_start(command, columns_) << '\n';
    paragraph("Job",
              format_duration(job.duration) + ", " + counted(job.processes.size(), "process", "processes") + ", " +
                  (job.warning.empty() ? "exit status " + std::to_string(job.exit_status) : "trace incomplete") +
                  "; traced with " + printable(job.beginning.backend) + ", " + counted(job.lost_events, "event") +
                  " lost" + (job.lost_events > 0 ? ", so these figures are too low" : ""));
    const Nanoseconds io = job.managed.time + job.elsewhere.time;
    paragraph("Time",
              format_duration(io) + " in I/O" +
                  (io < kMillisecond
                       ? ""
                       : " (" + percent(static_cast<double>(io), static_cast<double>(io + job.user_time)) + ")") +
                  " against " + format_duration(job.user_time) + " computing, over all processes; " +
                  format_duration(job.cpu_wait) + " waiting for a core, " + format_duration(job.lock_wait) +
                  " for locks");
    paragraph("Space", "what the job wrote took " + format_size(job.peak_footprint) + " at its peak");
    if (job.is_of_run()) return write_share_of_tiers();
    if (job.managed.calls == 0)
      return paragraph("With Sea",
                       "nothing to gain: the job used no file in the traced directories; name them with --dir");
    paragraph("With Sea",
              format_size(job.avoidable.bytes()) + " of " + format_size(job.managed.bytes()) + " (" +
                  percent(static_cast<double>(job.avoidable.bytes()), static_cast<double>(job.managed.bytes())) +
                  ") could stay off the shared storage, and " + format_duration(job.avoidable.time) + " of the " +
                  format_duration(job.managed.time) + " of I/O there would be local" +
                  (job.bytes_mapped > job.managed.bytes() / 10
                       ? "; mappings (" + format_size(job.bytes_mapped) + ") count in full"
                       : ""));
  }

  void write_share_of_tiers() {
    uint64_t all = 0;
    for (const Service& service : analysis_.services) all += service.traffic.bytes();
    const Service& base = analysis_.services[0];
    const uint64_t local = all - base.traffic.bytes();
    paragraph("With Sea",
              "the tiers served " + format_size(local) + " of " + format_size(all) + " (" +
                  percent(static_cast<double>(local), static_cast<double>(all)) + ")" +
                  (base.page_misses > 0 ? "; mappings waited for the base " + counted(base.page_misses, "time") : ""));
  }

  void write_tables() {
    const auto any = [](const auto&) { return true; };
    if (analysis_.is_of_run()) heading("Served by", "files");
    for (const Service& service : analysis_.services)
      row(service.tier.empty() ? "the base" : printable(service.tier), with_commas(service.files), service.traffic);
    heading("Role", "files");
    for (size_t role = 0; role < kRoleNames.size(); ++role) {
      const Analysis::Share& share = analysis_.by_role[role];
      if (share.files > 0) row(kRoleNames[role], with_commas(share.files), share.traffic);
    }
    const auto outside =
        std::count_if(analysis_.files.begin(), analysis_.files.end(), [](const File& file) { return !file.managed; });
    row("outside --dir", with_commas(outside), analysis_.elsewhere);
    heading("Top files", "role");
    for (const File* file :
         busiest<File>(analysis_.files, [&](const File& each) { return each.managed || analysis_.managed.calls == 0; }))
      row(short_path(analysis_, file->path), name_of(file->role), file->traffic);
    heading("Top directories", "files");
    for (const Directory* directory : busiest<Directory>(analysis_.directories, any))
      row(short_path(analysis_, directory->path), with_commas(directory->files), directory->traffic);
    heading("Top programs", "computing");
    for (const Program* program : busiest<Program>(analysis_.programs, any))
      row(printable(program->name) + (program->processes > 1 ? " x" + with_commas(program->processes) : ""),
          format_duration(program->user_time), program->traffic);
  }

  const Analysis& analysis_;
  size_t columns_;
  std::ostream& out_;
};

}  // namespace

void write_screen(const Analysis& analysis, size_t columns, std::ostream& out) {
  Screen{analysis, columns, out}.write();
}

}  // namespace sea::trace
