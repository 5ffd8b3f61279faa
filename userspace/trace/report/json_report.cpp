#include "trace/report/json_writer.h"
#include "trace/report/reports.h"

namespace sea::trace {
namespace {

void add_traffic(JsonWriter& json, const Traffic& traffic) {
  json.key("bytes_read").number(traffic.bytes_read).key("bytes_written").number(traffic.bytes_written);
  json.key("calls").number(traffic.calls).key("io_seconds").seconds(traffic.time);
  json.key("bytes_mapped_to_read")
      .number(traffic.mapped_to_read)
      .key("bytes_mapped_to_write")
      .number(traffic.mapped_to_write);
}

void add_texts(JsonWriter& json, const char* name, const std::vector<std::string>& texts) {
  json.key(name).open('[');
  for (const std::string& text : texts) json.bytes(text);
  json.close(']');
}

template <class Items, class Add>
void add_objects(JsonWriter& json, const char* name, const Items& items, const Add& add) {
  json.key(name).open('[');
  for (const auto& item : items) {
    json.open('{');
    add(item);
    json.close('}');
  }
  json.close(']');
}

void add_totals(JsonWriter& json, const Analysis& analysis) {
  json.key("seconds").seconds(analysis.duration).key("user_seconds").seconds(analysis.user_time);
  json.key("system_seconds").seconds(analysis.system_time).key("cpu_wait_seconds").seconds(analysis.cpu_wait);
  json.key("lock_wait_seconds").seconds(analysis.lock_wait).key("peak_footprint_bytes").number(analysis.peak_footprint);
  json.key("peak_footprint_mapped_bytes").number(analysis.peak_footprint_mapped).key("footprint").open('[');
  for (const Footprint& point : analysis.footprint) json.open('[').seconds(point.time).number(point.bytes).close(']');
  json.close(']');
  for (const auto& [name, traffic] :
       {std::pair{"managed", analysis.managed}, std::pair{"elsewhere", analysis.elsewhere},
        std::pair{"avoidable", analysis.avoidable}}) {
    add_traffic(json.key(name).open('{'), traffic);
    json.close('}');
  }
  json.key("roles").open('{');
  for (size_t role = 0; role < kRoleNames.size(); ++role) {
    const Analysis::Share& share = analysis.by_role[role];
    add_traffic(
        json.key(kRoleNames[role]).open('{').key("files").number(share.files).key("size_bytes").number(share.size),
        share.traffic);
    json.close('}');
  }
  json.close('}');
}

void add_verdict(JsonWriter& json, const Verdict& verdict) {
  json.key("verdict").open('{').key("kind").text(verdict.kind).key("sentence").text(verdict.sentence);
  json.key("reason").text(verdict.reason).key("command").text(verdict.command);
  json.key("waited_seconds").seconds(verdict.waited).key("seconds_with_sea");
  verdict.with_sea ? json.open('[').seconds(verdict.with_sea->least).seconds(verdict.with_sea->most).close(']')
                   : json.null();
  json.close('}');
}

void add_file(JsonWriter& json, const Analysis& analysis, const File& file) {
  json.key("path").bytes(file.path).key("role").text(name_of(file.role)).key("managed").boolean(file.managed);
  add_traffic(json, file.traffic);
  json.key("size_bytes")
      .number(file.size)
      .key("bytes_mapped")
      .number(file.bytes_mapped)
      .key("opens")
      .number(file.opens);
  json.key("reads").number(file.reads).key("writes").number(file.writes).key("tiny_calls").number(file.tiny_calls);
  json.key("page_misses").number(file.page_misses);
  json.key("sequential").boolean(file.jumps == 0).key("lock_wait_seconds").seconds(file.lock_wait);
  json.key("first_use").seconds(file.first_use).key("last_use").seconds(file.last_use).key("ranges_read").open('[');
  for (const Range& range : file.ranges_read) json.open('[').number(range.start).number(range.end).close(']');
  json.close(']');
  add_objects(json, "writers", file.writers, [&](const Contribution& writer) {
    json.key("program").bytes(analysis.programs[writer.program].name).key("bytes").number(writer.bytes);
  });
}

void add_process(JsonWriter& json, const Analysis& analysis, const Process& process) {
  json.key("pid").number(process.id).key("parent");
  process.parent != kNone ? json.number(analysis.processes[process.parent].id) : json.null();
  json.key("program").bytes(analysis.programs[process.program].name).key("command").text(process.command);
  json.key("start").seconds(process.start).key("end").seconds(process.end).key("wait_status");
  process.status ? json.number(*process.status) : json.null();
  json.key("user_seconds").seconds(process.user_time).key("system_seconds").seconds(process.system_time);
  json.key("cpu_wait_seconds")
      .seconds(process.cpu_wait)
      .key("lock_wait_seconds")
      .seconds(process.mutex_wait + process.file_lock_wait);
  json.key("peak_memory_bytes").number(process.peak_memory).key("threads").number(process.threads);
  add_traffic(json, process.traffic);
}

void add_run(JsonWriter& json, const Analysis& analysis) {
  add_objects(json, "served", analysis.services, [&](const Service& service) {
    json.key("tier");
    service.tier.empty() ? json.null() : json.bytes(service.tier);
    json.key("files").number(service.files).key("page_misses").number(service.page_misses);
    add_traffic(json, service.traffic);
  });
  if (!analysis.is_audited()) return static_cast<void>(json.key("around_view").null());
  add_objects(json, "around_view", analysis.bypasses, [&](const Bypass& bypass) {
    json.key("path").bytes(bypass.path).key("program").bytes(analysis.programs[bypass.program].name);
    json.key("calls").number(bypass.calls).key("changes").boolean(bypass.changes);
  });
}

}  // namespace

void write_json(const Analysis& analysis, std::ostream& out) {
  {
    JsonWriter json{out};
    const auto text_or_null = [&](const std::string& text) { text.empty() ? json.null() : json.text(text); };
    const auto program_or_null = [&](uint32_t index) {
      index == kNone ? json.null() : json.bytes(analysis.programs[index].name);
    };
    json.open('{').key("version").number(1).key("backend").bytes(analysis.beginning.backend);
    json.key("events").number(analysis.events).key("lost_events").number(analysis.lost_events);
    json.key("warning"), text_or_null(analysis.warning);
    json.key("blind_spots"), text_or_null(analysis.blind_spots());
    add_texts(json, "command", analysis.beginning.command);
    add_texts(json, "bases", analysis.beginning.bases);
    json.key("started_at")
        .number(analysis.beginning.started_at)
        .key("cores")
        .number(analysis.beginning.cores)
        .key("exit_status");
    analysis.warning.empty() ? json.number(analysis.exit_status) : json.null();
    add_objects(json, "storage", analysis.beginning.storage, [&](const Storage& storage) {
      json.key("path").bytes(storage.path).key("type");
      storage.type.empty() ? json.null() : json.bytes(storage.type);
      json.key("network").boolean(storage.is_network);
    });
    add_verdict(json, analysis.verdict);
    add_totals(json, analysis);
    add_run(json, analysis);
    add_objects(json, "findings", analysis.findings, [&](const Finding& finding) {
      json.key("kind").text(finding.kind).key("evidence").text(finding.evidence).key("cure").text(finding.cure);
      json.key("lines").open('[');
      for (const std::string& line : finding.lines) json.text(line);
      json.close(']');
    });
    add_objects(json, "programs", analysis.programs, [&](const Program& program) {
      json.key("name")
          .bytes(program.name)
          .key("processes")
          .number(program.processes)
          .key("unseen")
          .boolean(program.unseen);
      json.key("user_seconds").seconds(program.user_time).key("peak_memory_bytes").number(program.peak_memory);
      add_traffic(json, program.traffic);
      add_traffic(json.key("bytes_never_read").number(program.bytes_never_read).key("managed").open('{'),
                  program.managed);
      json.close('}');
    });
    add_objects(json, "flows", analysis.flows, [&](const Flow& flow) {
      json.key("from"), program_or_null(flow.from);
      json.key("to"), program_or_null(flow.to);
      json.key("bytes").number(flow.bytes).key("files").number(flow.files);
    });
    add_objects(json, "directories", analysis.directories, [&](const Directory& directory) {
      json.key("path")
          .bytes(directory.path)
          .key("managed")
          .boolean(directory.managed)
          .key("files")
          .number(directory.files);
      json.key("lookups").number(directory.lookups).key("failed_lookups").number(directory.failed_lookups);
      add_traffic(json, directory.traffic);
    });
    add_objects(json, "processes", analysis.processes,
                [&](const Process& process) { add_process(json, analysis, process); });
    add_objects(json, "files", analysis.files, [&](const File& file) { add_file(json, analysis, file); });
    json.close('}');
  }
  out << '\n';
}

}  // namespace sea::trace
