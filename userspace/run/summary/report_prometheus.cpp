// Runs in Prometheus's text format.
#include <unistd.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "run/summary/report.h"
#include "support/text.h"

namespace sea::run {
namespace {

struct Metric {
  const char* name;  // one that ends in _total is a counter
  const char* help;
  uint64_t RunReport::*value;
};

constexpr std::array<Metric, 14> kMetrics{{
    {"sea_backlog_files", "Files and directories that the base still lacks.", &RunReport::backlog_files},
    {"sea_backlog_bytes", "Bytes that the base still lacks.", &RunReport::backlog_bytes},
    {"sea_backlog_deletions", "Deletions that the base still lacks.", &RunReport::backlog_removals},
    {"sea_created_files_total", "Files written in a tier.", &RunReport::files_created},
    {"sea_flushed_files_total", "Files copied to the base.", &RunReport::files_flushed},
    {"sea_flushed_bytes_total", "Bytes copied to the base.", &RunReport::bytes_flushed},
    {"sea_never_sent_files_total", "Files that were deleted before any flush.", &RunReport::files_never_sent},
    {"sea_never_sent_bytes_total", "Bytes that were deleted before any flush.", &RunReport::bytes_never_sent},
    {"sea_prefetched_files_total", "Files fetched ahead of the job.", &RunReport::files_prefetched},
    {"sea_prefetched_bytes_total", "Bytes fetched ahead of the job.", &RunReport::bytes_prefetched},
    {"sea_copy_opens_total", "Opens that a local copy served.", &RunReport::copies_opened},
    {"sea_written_through_files_total", "Files created straight on the base.", &RunReport::files_written_through},
    {"sea_evicted_files_total", "Local copies dropped.", &RunReport::files_evicted},
    {"sea_errors_total", "Failed attempts, retried or not.", &RunReport::errors},
}};

std::string label(const char* name, std::string_view value) {
  std::ostringstream text;
  text << name << '=' << std::quoted(printable(value));
  return text.str();
}

// Prometheus keeps `job` for itself.
std::string labels_of(const RunReport& report) {
  return label("run", report.id()) + ',' + label("uid", std::to_string(geteuid())) + ',' +
         label("batch_job", report.job);
}

}  // namespace

std::string status_for_prometheus(const std::vector<RunStatus>& runs) {
  std::ostringstream out;
  const auto introduce = [&](std::string_view name, const char* help) {
    out << "# HELP " << name << ' ' << help << "\n# TYPE " << name
        << (name.ends_with("_total") ? " counter\n" : " gauge\n");
  };
  introduce("sea_runs", "This user's runs on the node.");
  for (const std::string state : {"running", "flushing", "dead"})
    out << "sea_runs{" << label("uid", std::to_string(geteuid())) << ',' << label("state", state) << "} "
        << std::ranges::count(runs, state, &RunStatus::state) << '\n';
  for (const Metric& metric : kMetrics) {
    introduce(metric.name, metric.help);
    for (const RunStatus& run : runs)
      out << metric.name << '{' << labels_of(run.report) << "} " << run.report.*metric.value << '\n';
  }
  const auto for_tiers = [&](const char* name, const char* help, int64_t RunReport::Tier::*value) {
    introduce(name, help);
    for (const RunStatus& run : runs) {
      for (const RunReport::Tier& tier : run.report.tiers)
        out << name << '{' << labels_of(run.report) << ',' << label("tier", tier.path) << "} " << tier.*value << '\n';
    }
  };
  for_tiers("sea_tier_used_bytes", "What the run has in a tier.", &RunReport::Tier::used);
  for_tiers("sea_tier_budget_bytes", "What the run may have in a tier.", &RunReport::Tier::budget);
  return out.str();
}

}  // namespace sea::run
