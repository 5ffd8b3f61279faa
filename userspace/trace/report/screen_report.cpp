#include <algorithm>
#include <sstream>

#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/findings.h"
#include "trace/analysis/wording.h"
#include "trace/report/reports.h"
#include "trace/report/short_names.h"

namespace sea::trace {
namespace {

constexpr size_t kTopCount = 4;
constexpr size_t kNumberWidth = 11;
constexpr size_t kRemarkWidth = 13;
constexpr size_t kLabelWidth = 10;

std::string size_or_bound(uint64_t bytes, uint64_t mapped, const char* sign = "up to ") {
  return (is_upper_bound(bytes, mapped) ? sign : "") + format_size(bytes);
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
    for (const Finding& finding : analysis_.findings) {
      const bool repeats_verdict = finding.lines == std::vector{analysis_.verdict.command};
      paragraph("Finding", finding.kind + ": " + finding.evidence + " " + finding.cure +
                               (repeats_verdict ? " The verdict has the command." : ""));
      for (const std::string& line : finding.lines) {
        if (!repeats_verdict) command(line);
      }
    }
    if (!analysis_.mapping_caveat().empty()) paragraph("Mappings", analysis_.mapping_caveat());
    if (analysis_.is_audited()) paragraph("Audit", describe_audit(analysis_, kTopCount));
    if (!analysis_.blind_spots().empty()) paragraph("Unseen", analysis_.blind_spots());
  }

 private:
  void paragraph(const std::string& label, const std::string& text) {
    std::string line = label + std::string(kLabelWidth - 1 - label.size(), ' ');
    std::istringstream words{without_marks(text)};
    for (std::string word; std::getline(words, word, ' ');) {
      // A number stays with its unit.
      if (std::string unit; !word.empty() && word.back() >= '0' && word.back() <= '9' && std::getline(words, unit, ' '))
        word += " " + unit;
      if (line.size() >= kLabelWidth && width_of(line) + 1 + width_of(word) > columns_) {
        out_ << line << '\n';
        line.assign(kLabelWidth - 1, ' ');
      }
      line += " " + word;
    }
    out_ << line << '\n';
  }

  // On one line however long, so that it can be pasted.
  void command(const std::string& line) { out_ << std::string(kLabelWidth + 2, ' ') << line << '\n'; }

  [[nodiscard]] size_t room_for_name() const { return columns_ - kRemarkWidth - 4 * kNumberWidth; }

  void line(const std::string& name, const std::string& remark, const std::array<std::string, 4>& numbers) {
    const size_t room = room_for_name();
    const auto right = [](const std::string& text, size_t width) {
      return std::string(std::max(width, text.size() + 1) - text.size(), ' ') + text;
    };
    out_ << name << std::string(room - std::min(room, width_of(name)), ' ') << right(remark, kRemarkWidth);
    for (const std::string& number : numbers) out_ << right(number, kNumberWidth);
    out_ << '\n';
  }

  struct Row {
    std::string name;
    std::string remark;
    Traffic traffic;
  };

  void table(const std::string& title, const std::string& remark, const std::vector<Row>& rows) {
    if (rows.empty()) return;
    const auto size = [](uint64_t bytes, uint64_t mapped) {
      return bytes > 0 ? size_or_bound(bytes, mapped, "<=") : "-";
    };
    out_ << '\n';
    line(title, remark, {"read", "written", "calls", "time"});
    std::vector<std::string> names(rows.size());
    std::ranges::transform(rows, names.begin(), [](const Row& row) { return without_marks(row.name); });
    names = shorten_apart(names, room_for_name() - 2);
    for (size_t index = 0; index < rows.size(); ++index) {
      const Traffic& traffic = rows[index].traffic;
      line("  " + names[index], rows[index].remark,
           {size(traffic.bytes_read, traffic.mapped_to_read), size(traffic.bytes_written, traffic.mapped_to_write),
            with_commas(traffic.calls), format_duration(traffic.time)});
    }
  }

  [[nodiscard]] std::string top_writer() const {
    const auto top = std::ranges::max_element(analysis_.programs, {},
                                              [](const Program& each) { return each.managed.bytes_written; });
    if (top == analysis_.programs.end() || top->managed.bytes_written == 0) return {};
    return "; " + keep_start(printable(top->name), 40) + " wrote the most, " +
           size_or_bound(top->managed.bytes_written, top->managed.mapped_to_write);
  }

  void write_summary() {
    const Analysis& job = analysis_;
    out_ << keep_start(job_command(job), columns_) << '\n';
    paragraph("Verdict", job.verdict.sentence + " " + job.verdict.reason);
    command(job.verdict.command);
    paragraph("Job",
              format_duration(job.duration) + ", " + counted(job.processes.size(), "process", "processes") + ", " +
                  (job.warning.empty() ? "exit status " + std::to_string(job.exit_status) : "trace incomplete") +
                  "; traced with " + printable(job.beginning.backend) + ", " + counted(job.lost_events, "event") +
                  " lost" + (job.lost_events > 0 ? ", so these figures are too low" : ""));
    paragraph("Traced", job.traced_directories());
    const Nanoseconds io = job.managed.time + job.elsewhere.time;
    paragraph("Time",
              format_duration(io) + " in I/O" +
                  (io < kMillisecond
                       ? ""
                       : " (" + percent(static_cast<double>(io), static_cast<double>(io + job.user_time)) + ")") +
                  " against " + format_duration(job.user_time) + " computing, over all processes; " +
                  format_duration(job.cpu_wait) + " waiting for a core, " + format_duration(job.lock_wait) +
                  " for locks");
    paragraph("Space", "what the job wrote took " + size_or_bound(job.peak_footprint, job.peak_footprint_mapped) +
                           " at its peak" + top_writer());
    if (job.is_of_run()) return write_share_of_tiers();
    if (job.managed.bytes() == 0)
      return paragraph("With Sea", "the job read and wrote nothing in the traced directories, which --dir names");
    paragraph("With Sea",
              size_or_bound(job.avoidable.bytes(), job.avoidable.mapped()) + " of " + format_size(job.managed.bytes()) +
                  " (" + percent(static_cast<double>(job.avoidable.bytes()), static_cast<double>(job.managed.bytes())) +
                  ") read and written there could stay on the node");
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
    std::vector<Row> rows;
    for (const Service& service : analysis_.services)
      rows.push_back(
          {service.tier.empty() ? "the base" : printable(service.tier), with_commas(service.files), service.traffic});
    table("Served by", "files", std::exchange(rows, {}));
    for (size_t role = 0; role < kRoleNames.size(); ++role) {
      const Analysis::Share& share = analysis_.by_role[role];
      if (share.files > 0) rows.push_back({kRoleNames[role], with_commas(share.files), share.traffic});
    }
    const auto outside =
        std::count_if(analysis_.files.begin(), analysis_.files.end(), [](const File& file) { return !file.managed; });
    rows.push_back({"outside --dir", with_commas(outside), analysis_.elsewhere});
    table("Role", "files", std::exchange(rows, {}));
    const auto matters = [&](const File& each) {
      return each.managed || analysis_.managed.bytes() == 0 || analysis_.is_shared(each.path);
    };
    for (const File* file : busiest<File>(analysis_.files, matters))
      rows.push_back({short_path(analysis_, file->path), name_of(file->role), file->traffic});
    table("Top files", "role", std::exchange(rows, {}));
    for (const Directory* directory : busiest<Directory>(analysis_.directories, any))
      rows.push_back({short_path(analysis_, directory->path), with_commas(directory->files), directory->traffic});
    table("Top directories", "files", std::exchange(rows, {}));
    for (const Program* program : busiest<Program>(analysis_.programs, any))
      rows.push_back({printable(program->name) + (program->processes > 1 ? " x" + with_commas(program->processes) : ""),
                      format_duration(program->user_time), program->traffic});
    table("Top programs", "computing", rows);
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
