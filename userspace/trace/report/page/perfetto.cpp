// Perfetto wants the slices of one track to nest. So a process's own track has its lifetime, with as many of its files
// as follow one another within that, and files that overlap those go to further tracks.
#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <set>
#include <span>
#include <unordered_set>

#include "support/text.h"
#include "trace/analysis/wording.h"
#include "trace/report/json_writer.h"
#include "trace/report/reports.h"

namespace sea::trace {
namespace {

// Linux gives no process an id this high.
constexpr uint32_t kFirstMadeUpId = 1 << 22;

using Microseconds = int64_t;
Microseconds microseconds(Nanoseconds time) { return time / 1000; }

struct Track {
  uint32_t process;
  uint32_t thread;
};

// Gives each slice, in order of their starts, the lowest lane in which it overlaps no other.
class Lanes {
 public:
  size_t place(Microseconds start, Microseconds end, size_t lowest) {
    for (; !busy_.empty() && busy_.top().first <= start; busy_.pop()) free_.insert(busy_.top().second);
    const auto found = free_.lower_bound(lowest);
    const size_t lane = found == free_.end() ? count_++ : free_.extract(found).value();
    busy_.emplace(end, lane);
    return lane;
  }

 private:
  using Busy = std::pair<Microseconds, size_t>;  // until when, and which
  std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy_;
  std::set<size_t> free_{0};
  size_t count_ = 1;
};

class Timeline {
 public:
  Timeline(const Analysis& analysis, std::ostream& out) : analysis_{analysis}, json_{out} {}

  void write() {
    json_.open('{').key("traceEvents").open('[');
    add_job();
    const std::deque<Span>& spans = analysis_.spans;
    std::vector<uint32_t> order(spans.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
      return std::tie(spans[a].process, spans[a].start, a) < std::tie(spans[b].process, spans[b].start, b);
    });
    auto next = order.begin();
    for (uint32_t process = 0; process < analysis_.processes.size(); ++process) {
      const auto first = next;
      next = std::find_if(first, order.end(), [&](uint32_t span) { return spans[span].process != process; });
      add_process(analysis_.processes[process], {first, next});
    }
    json_.close(']').key("displayTimeUnit").text("ms").close('}');
  }

 private:
  // The caller adds the arguments, and then calls end_event().
  JsonWriter& begin_event(const char* phase, Track track, std::string_view name) {
    json_.open('{').key("ph").text(phase).key("pid").number(track.process).key("tid").number(track.thread);
    return json_.key("name").text(name);
  }
  JsonWriter& begin_slice(Track track, const char* category, std::string_view name, Nanoseconds start,
                          Nanoseconds end) {
    begin_event("X", track, name).key("cat").text(category).key("ts").number(microseconds(start));
    return json_.key("dur").number(microseconds(end) - microseconds(start)).key("args").open('{');
  }
  void end_event() { json_.close('}').close('}'); }

  void add_name(const char* kind, Track track, std::string_view name) {
    begin_event("M", track, kind).key("args").open('{').key("name").text(name);
    end_event();
  }

  // A job may use a process id twice, and Perfetto would take the two for one.
  Track add_process_track(uint32_t wanted_id, std::string_view name) {
    const bool usable = wanted_id > 0 && wanted_id < kFirstMadeUpId && ids_.insert(wanted_id).second;
    const uint32_t id = usable ? wanted_id : next_id_++;
    add_name("process_name", {id, id}, name);
    add_name("thread_name", {id, id}, name);
    return {id, id};
  }

  void add_job() {
    const Track track = add_process_track(0, "Job");
    const std::string title = counted(analysis_.lost_events, "event") + " lost" +
                              (analysis_.warning.empty() ? "" : ", trace incomplete") + "; traced with " +
                              printable(analysis_.beginning.backend);
    begin_slice(track, "job", title, 0, analysis_.duration).key("lost_events").number(analysis_.lost_events);
    if (!analysis_.warning.empty()) json_.key("warning").text(analysis_.warning);
    if (!analysis_.blind_spots().empty()) json_.key("unseen").text(analysis_.blind_spots());
    if (!analysis_.mapping_caveat().empty()) json_.key("mappings").text(analysis_.mapping_caveat());
    const Verdict& verdict = analysis_.verdict;
    json_.key("traced_directories").text(analysis_.traced_directories());
    json_.key("verdict").text(verdict.sentence + " " + verdict.reason).key("command_to_run").text(verdict.command);
    for (const Finding& finding : analysis_.findings) {
      std::string text = finding.evidence + " " + finding.cure;
      for (const std::string& line : finding.lines) text += "\n" + line;
      json_.key(finding.kind).text(text);
    }
    end_event();
    for (const Footprint& point : analysis_.footprint) {
      begin_event("C", track, "Footprint").key("ts").number(microseconds(point.time));
      json_.key("args").open('{').key("bytes").number(point.bytes);
      end_event();
    }
  }

  void add_process(const Process& process, std::span<const uint32_t> spans) {
    const std::string name = printable(analysis_.programs[process.program].name);
    std::vector<Track> tracks{add_process_track(process.id, name)};
    begin_slice(tracks[0], "process", name, process.start, process.end).key("command").text(process.command);
    json_.key("pid").number(process.id);
    if (process.status) json_.key("wait_status").number(*process.status);
    if (process.parent != kNone) json_.key("parent_pid").number(analysis_.processes[process.parent].id);
    json_.key("user_seconds").seconds(process.user_time).key("io_seconds").seconds(process.traffic.time);
    json_.key("cpu_wait_seconds").seconds(process.cpu_wait).key("peak_memory_bytes").number(process.peak_memory);
    json_.key("lock_wait_seconds").seconds(process.mutex_wait + process.file_lock_wait);
    end_slice(process.traffic.bytes_read, process.traffic.bytes_written, process.traffic.mapped());

    Lanes lanes;
    for (const uint32_t index : spans) {
      const Span& span = analysis_.spans[index];
      const bool within_life = span.start >= process.start && span.end <= process.end;
      const size_t lane = lanes.place(microseconds(span.start), microseconds(span.end), within_life ? 0 : 1);
      if (lane == tracks.size()) {
        tracks.push_back({tracks[0].process, next_id_++});
        add_name("thread_name", tracks.back(), "more files");
      }
      const File& file = analysis_.files[span.file];
      begin_slice(tracks[lane], name_of(file.role), short_path(analysis_, file.path), span.start, span.end);
      end_slice(span.bytes_read, span.bytes_written, span.bytes_mapped);
    }
  }

  void end_slice(uint64_t bytes_read, uint64_t bytes_written, uint64_t bytes_mapped) {
    json_.key("bytes_read").number(bytes_read).key("bytes_written").number(bytes_written);
    if (bytes_mapped > 0) json_.key("of_which_mapped_and_perhaps_untouched").number(bytes_mapped);
    end_event();
  }

  const Analysis& analysis_;
  JsonWriter json_;
  std::unordered_set<uint32_t> ids_;
  uint32_t next_id_ = kFirstMadeUpId;
};

}  // namespace

void write_perfetto(const Analysis& analysis, std::ostream& out) { Timeline{analysis, out}.write(); }

}  // namespace sea::trace
