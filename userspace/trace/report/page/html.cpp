// Puts a job's data into the page. Times are in nanoseconds, and main.js names the columns of each list of rows.
#include <map>

#include "page_template.h"
#include "support/text.h"
#include "trace/analysis/findings.h"
#include "trace/analysis/wording.h"
#include "trace/report/json_writer.h"
#include "trace/report/page/directory_tree.h"
#include "trace/report/page/selection.h"
#include "trace/report/reports.h"

namespace sea::trace {
namespace {

// These keep the page to some ten megabytes. Its totals count what they leave out too.
constexpr size_t kMostFiles = 50'000;
constexpr size_t kLeastFilesOfRole = 1'000;
constexpr size_t kMostWriters = 3;
constexpr size_t kMostPrograms = 5'000;
constexpr size_t kMostPathBytes = 6 << 20;
constexpr size_t kMostProcesses = 20'000;
constexpr size_t kMostDirectories = 20'000;
constexpr size_t kMostFlowPrograms = 12;
constexpr size_t kMostBypasses = 20;

class PageData {
 public:
  PageData(const Analysis& analysis, std::ostream& out) : analysis_{analysis}, json_{out} {}

  void write() {
    json_.open('{');
    add_job();
    add_totals();
    add_run();
    add_processes();
    add_directories_and_files();
    add_programs();
    add_flows();
    add_rows("footprint", analysis_.footprint,
             [&](const Footprint& point) { json_.number(point.time).number(point.bytes); });
    add_rows("findings", analysis_.findings, [&](const Finding& finding) {
      json_.text(finding.kind).text(finding.evidence).text(finding.cure).open('[');
      for (const std::string& line : finding.lines) json_.text(line);
      json_.close(']');
    });
    json_.key("programs").open('[');
    for (const uint32_t program : programs_named_) json_.bytes(analysis_.programs[program].name);
    json_.close(']').close('}');
  }

 private:
  template <class Items, class Add>
  void add_rows(const char* name, const Items& items, const Add& add) {
    json_.key(name).open('[');
    for (const auto& item : items) {
      json_.open('[');
      add(item);
      json_.close(']');
    }
    json_.close(']');
  }

  void add_index(uint32_t index) { index == kNone ? json_.null() : json_.number(index); }

  void add_traffic(const Traffic& traffic) {
    json_.number(traffic.bytes_read).number(traffic.bytes_written).number(traffic.calls).number(traffic.time);
    json_.number(traffic.mapped_to_read).number(traffic.mapped_to_write);
  }

  // As a place in the page's own list, which holds only the programs that it mentions.
  void add_program(uint32_t program) {
    if (program == kNone) return add_index(kNone);
    const auto [found, added] = program_places_.try_emplace(program, programs_named_.size());
    if (added) programs_named_.push_back(program);
    add_index(found->second);
  }

  void add_job() {
    const Beginning& beginning = analysis_.beginning;
    const Verdict& verdict = analysis_.verdict;
    json_.key("verdict").open('{').key("kind").text(verdict.kind).key("sentence").text(verdict.sentence);
    json_.key("reason").text(verdict.reason).key("command").text(verdict.command).close('}');
    json_.key("traced").text(analysis_.traced_directories()).key("mappingCaveat").text(analysis_.mapping_caveat());
    json_.key("command").text(job_command(analysis_)).key("workingDirectory").bytes(beginning.working_directory);
    json_.key("backend").bytes(beginning.backend).key("startedAt").number(beginning.started_at);
    json_.key("cores").number(beginning.cores).key("exitStatus").number(analysis_.exit_status);
    json_.key("duration").number(analysis_.duration).key("lostEvents").number(analysis_.lost_events);
    json_.key("warning").text(analysis_.warning).key("blindSpots").text(analysis_.blind_spots());
  }

  void add_totals() {
    json_.key("userTime").number(analysis_.user_time).key("cpuWait").number(analysis_.cpu_wait);
    json_.key("lockWait").number(analysis_.lock_wait).key("peakFootprint").number(analysis_.peak_footprint);
    json_.key("processCount")
        .number(analysis_.processes.size())
        .key("peakMapped")
        .number(analysis_.peak_footprint_mapped);
    add_rows("totals", std::array{analysis_.managed, analysis_.elsewhere, analysis_.avoidable},
             [&](const Traffic& traffic) { add_traffic(traffic); });
    std::vector<Analysis::Share> roles{analysis_.by_role.begin(), analysis_.by_role.end()};
    Analysis::Share& outside = roles.emplace_back();
    for (const File& file : analysis_.files) {
      if (!file.managed) ++outside.files, outside.traffic += file.traffic;
    }
    add_rows("roles", roles, [&](const Analysis::Share& share) {
      json_.number(share.files);
      add_traffic(share.traffic);
    });
  }

  void add_run() {
    add_rows("served", analysis_.services, [&](const Service& service) {
      json_.bytes(service.tier).number(service.files);
      add_traffic(service.traffic);
    });
    json_.key("audit").text(describe_audit(analysis_, kMostBypasses));
  }

  void add_processes() {
    const Pruned shown = prune(analysis_.processes, kMostProcesses,
                               [](const Process& process) { return static_cast<double>(process.end - process.start); });
    add_rows("processes", shown.kept, [&](uint32_t index) {
      const Process& process = analysis_.processes[index];
      add_index(process.parent == kNone ? kNone : shown.nearest[process.parent]);
      add_program(process.program);
      json_.number(process.id).text(process.command).number(process.start).number(process.end);
      process.status ? json_.number(*process.status) : json_.null();
      json_.number(process.user_time).number(process.cpu_wait).number(process.mutex_wait + process.file_lock_wait);
      json_.number(process.peak_memory);
      add_traffic(process.traffic);
    });
  }

  [[nodiscard]] std::vector<uint32_t> listed_files() const {
    const std::deque<File>& all = analysis_.files;
    std::vector<uint32_t> files =
        heaviest(all, all.size(), [&](const File& file) { return importance(file.traffic, analysis_); });
    // The busiest of each role come first, so that choosing a role never gives an empty table.
    std::array<size_t, kOutside + 1> seen{};
    std::vector<bool> leads(all.size());
    for (const uint32_t index : files) leads[index] = ++seen[category_of(all[index])] <= kLeastFilesOfRole;
    std::stable_partition(files.begin(), files.end(), [&](uint32_t index) { return leads[index]; });
    files.resize(std::min(files.size(), kMostFiles));
    size_t count = 0;
    for (size_t bytes = 0; count < files.size() && bytes < kMostPathBytes; ++count)
      bytes += analysis_.files[files[count]].path.size();
    files.resize(count);
    return files;
  }

  void add_directories_and_files() {
    const DirectoryTree tree{analysis_};
    const Pruned shown = prune(tree.nodes(), kMostDirectories, [&](const DirectoryTree::Node& node) {
      return node.parent == kNone ? std::numeric_limits<double>::max() : importance(node.traffic, analysis_);
    });
    add_rows("directories", shown.kept, [&](uint32_t index) {
      const DirectoryTree::Node& node = tree.nodes()[index];
      add_index(node.parent == kNone ? kNone : shown.nearest[node.parent]);
      json_.bytes(node.name).number(node.files);
      for (const auto& way : node.bytes_by_category) {
        json_.open('[');
        for (const uint64_t bytes : way) json_.number(bytes);
        json_.close(']');
      }
      add_traffic(node.traffic);
    });
    json_.key("directoryCount").number(tree.nodes().size());
    const std::vector<std::string>& bases = analysis_.beginning.bases;
    const bool one_used_base = bases.size() == 1 && analysis_.managed.bytes() > 0;
    json_.key("firstDirectory").number(one_used_base ? shown.nearest[tree.find(bases[0])] : 0);

    add_rows("files", listed_files(), [&](uint32_t index) {
      const File& file = analysis_.files[index];
      json_.text(short_path(analysis_, file.path)).number(shown.nearest[tree.find(file)]);
      json_.number(category_of(file)).number(file.size);
      json_.open('[');
      for (size_t place = 0; place < std::min(file.writers.size(), kMostWriters); ++place) {
        add_program(file.writers[place].program);
        json_.number(file.writers[place].bytes);
      }
      json_.close(']').number(file.writers.size());
      add_program(file.reader);
      add_traffic(file.traffic);
    });
  }

  void add_programs() {
    const std::vector<Program>& programs = analysis_.programs;
    json_.key("programCount").number(programs.size());
    add_rows(
        "programTotals",
        heaviest(programs, kMostPrograms, [&](const Program& each) { return importance(each.traffic, analysis_); }),
        [&](uint32_t index) {
          const Program& program = programs[index];
          add_program(index);
          json_.number(program.processes)
              .number(program.user_time)
              .number(program.peak_memory)
              .number(program.traffic.time);
          add_traffic(program.managed);
        });
  }

  // The nodes are the job's inputs, the busiest programs as they first ran, all the others, what was left behind, and
  // what was deleted unread.
  void add_flows() {
    const std::vector<Program>& programs = analysis_.programs;
    const size_t involved =
        std::ranges::count_if(programs, [](const Program& each) { return each.managed.bytes() > 0; });
    std::vector<uint32_t> shown = heaviest(programs, std::min(involved, kMostFlowPrograms), [&](const Program& each) {
      const auto share = [](uint64_t part, uint64_t whole) {
        return static_cast<double>(part) / std::max(static_cast<double>(whole), 1.0);
      };
      return share(each.managed.bytes_read, analysis_.managed.bytes_read) +
             share(each.managed.bytes_written, analysis_.managed.bytes_written);
    });
    std::sort(shown.begin(), shown.end());
    json_.key("flowPrograms").open('[');
    for (const uint32_t program : shown) add_program(program);
    json_.close(']').key("otherFlowPrograms").number(involved - shown.size());

    const auto node_of = [&](uint32_t program, size_t if_none) -> size_t {
      return program == kNone ? if_none : std::find(shown.begin(), shown.end(), program) - shown.begin() + 1;
    };
    std::map<std::pair<size_t, size_t>, Flow> links;
    const auto add_link = [&](size_t from, size_t to, const Flow& flow) {
      Flow& link = links[{from, to}];
      link.bytes += flow.bytes;
      link.distinct_bytes += flow.distinct_bytes;
      link.files += flow.files;
    };
    for (const Flow& flow : analysis_.flows) add_link(node_of(flow.from, 0), node_of(flow.to, shown.size() + 2), flow);
    std::vector<Traffic> nodes(shown.size() + 4);
    for (uint32_t program = 0; program < programs.size(); ++program) {
      nodes[node_of(program, 0)] += programs[program].managed;
      if (const uint64_t unread = programs[program].bytes_never_read)
        add_link(node_of(program, 0), shown.size() + 3, {.bytes = unread, .distinct_bytes = unread});
    }
    add_rows("flowNodes", nodes, [&](const Traffic& traffic) { add_traffic(traffic); });
    add_rows("flows", links, [&](const auto& link) {
      json_.number(link.first.first)
          .number(link.first.second)
          .number(link.second.bytes)
          .number(link.second.distinct_bytes)
          .number(link.second.files);
    });
  }

  const Analysis& analysis_;
  JsonWriter json_;
  std::vector<uint32_t> programs_named_;
  std::unordered_map<uint32_t, uint32_t> program_places_;
};

}  // namespace

void write_html(const Analysis& analysis, std::ostream& out) {
  const std::string_view page = kPageTemplate;
  const size_t mark = page.find(kDataMark);
  out << page.substr(0, mark);
  PageData{analysis, out}.write();
  out << page.substr(mark + kDataMark.size());
}

}  // namespace sea::trace
