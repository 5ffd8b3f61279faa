#include <unistd.h>

#include <climits>
#include <nlohmann/json.hpp>

#include "run/summary/gain.h"
#include "run/summary/report.h"
#include "support/text.h"

namespace sea::run {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kDocumentVersion = 1;

template <class Names>
Json as_text(const Names& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(printable(name));
  return list;
}

void add_run(Json& out, const RunReport& report) {
  out["id"] = report.id();
  out["job"] = report.job.empty() ? Json{} : Json(printable(report.job));
  out["directory"] = printable(report.directory);
  out["command"] = report.command;
  out["pid"] = report.supervisor;
  out["started_at"] = report.started_at;
  out["bases"] = as_text(report.bases);
  for (const RunReport::Tier& tier : report.tiers) {
    out["tiers"].push_back({{"path", printable(tier.path)},
                            {"budget_bytes", tier.budget},
                            {"used_bytes", tier.used},
                            {"peak_bytes", tier.peak}});
  }
  out["files_created"] = report.files_created;
  out["files_flushed"] = report.files_flushed;
  out["bytes_flushed"] = report.bytes_flushed;
  out["files_never_sent"] = report.files_never_sent;
  out["bytes_never_sent"] = report.bytes_never_sent;
  out["files_written_through"] = report.files_written_through;
  out["files_evicted"] = report.files_evicted;
  out["files_prefetched"] = report.files_prefetched;
  out["bytes_prefetched"] = report.bytes_prefetched;
  out["prefetched_files_used"] = report.prefetched_files_used;
  out["prefetched_bytes_used"] = report.prefetched_bytes_used;
  out["files_copied_on_use"] = report.files_copied_on_use;
  out["copies_opened"] = report.copies_opened;
  out["base_opens"] = {{"to_read", report.opened_on_base_to_read}, {"to_write", report.opened_on_base_to_write}};
  out["files_from_cache"] = report.files_from_cache;
  out["bytes_from_cache"] = report.bytes_from_cache;
  out["inputs_from_nodes"] = report.inputs_from_nodes;
  out["input_bytes_from_nodes"] = report.input_bytes_from_nodes;
  out["bytes_appended"] = report.bytes_appended;
  out["bytes_patched"] = report.bytes_patched;
  out["software_trees"] = as_text(report.software_trees);
  out["other_network_mounts"] = Json::array();
  for (const auto& [mount, calls] : report.other_mounts)
    out["other_network_mounts"].push_back({{"path", printable(mount)}, {"calls", calls}});
  const view::SavingsOf<int64_t>& saved = report.savings;
  out["saved"] = {
      {"files", report.files_saved()},
      {"bytes", report.bytes_saved()},
      {"packing",
       {{"archives", saved.archives},
        {"archives_unpacked", saved.archives_unpacked},
        {"members", saved.names_packed},
        {"bytes", saved.bytes_by_packing}}},
      {"narrowing",
       {{"files", saved.files_narrowed},
        {"files_unchanged", saved.files_not_narrowed},
        {"bytes", saved.bytes_by_narrowing},
        {"largest_error", report.largest_error()}}},
      {"ranges",
       {{"files", saved.files_warmed}, {"bytes_fetched", saved.bytes_warmed}, {"bytes", saved.bytes_by_ranges}}},
      {"holes", {{"bytes", saved.bytes_in_holes}}},
      {"growth", {{"bytes", saved.bytes_by_extending}}}};
  out["peak_memory_bytes"] = report.peak_memory;
  out["peak_gpu_memory_bytes"] = report.peak_gpu_memory >= 0 ? Json(report.peak_gpu_memory) : Json{};
  out["footprint_bytes"] = report.footprint;
  out["deletions"] = report.names_removed;
  out["backlog"] = {
      {"files", report.backlog_files}, {"bytes", report.backlog_bytes}, {"deletions", report.backlog_removals}};
  out["errors"] = report.errors;
  out["last_error"] = report.last_error.empty() ? Json{} : Json(report.last_error);
}

// A long command or message may have been cut in the middle of a character.
std::string text_of(const Json& document, int indent = 2) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

double seconds(Nanoseconds time) { return static_cast<double>(time) / kSecond; }

Json stats_of(const RunReport& report, const Ending& ending) {
  Json out{{"version", kDocumentVersion},
           {"exit_status", ending.exit_status},
           {"job_status", ending.job_status},
           {"job_seconds", seconds(ending.job_time)},
           {"final_flush_seconds", seconds(ending.flush_time)},
           {"engine", ending.engine}};
  const Gain gain = Gain::of(report, ending);
  out["seconds_saved"] = gain.saved ? Json(seconds(*gain.saved)) : Json{};
  out["round_trip_seconds"] = ending.round_trip > 0 ? Json(seconds(ending.round_trip)) : Json{};
  out["base_bytes_a_second"] = ending.bytes_a_second > 0 ? Json(std::llround(ending.bytes_a_second)) : Json{};
  out["advice"] = gain.advice.empty() ? Json{} : Json(gain.advice);
  out["stepped_aside_for"] = as_text(ending.unintercepted);
  out["history"] = {{"learned_policy", ending.foresight.learned_policy},
                    {"source", ending.foresight.source},
                    {"peak_memory_bound_bytes", ending.foresight.memory_bound},
                    {"memory_budget_bytes", ending.foresight.memory_budget}};
  add_run(out, report);
  return out;
}

}  // namespace

std::string stats_json(const RunReport& report, const Ending& ending) { return text_of(stats_of(report, ending)); }

std::string site_log_line(const RunReport& report, const Ending& ending) {
  Json out = stats_of(report, ending);
  // A command can hold a secret, and a file's name that of a study's subject.
  for (const char* key : {"command", "last_error", "advice"}) out.erase(key);
  std::array<char, HOST_NAME_MAX + 1> node{};
  gethostname(node.data(), node.size() - 1);
  out["node"] = printable(node.data());
  out["uid"] = geteuid();
  return text_of(out, -1);
}

std::string status_json(const std::vector<RunStatus>& runs) {
  Json list = Json::array();
  for (const auto& [report, state] : runs) {
    Json run{{"state", state}, {"writes_through", report.writes_through}};
    add_run(run, report);
    list.push_back(run);
  }
  return text_of({{"version", kDocumentVersion}, {"runs", list}});
}

}  // namespace sea::run
