#include "history/import/sacct_json.h"

#include <nlohmann/json.hpp>

namespace sea::history {
namespace {

using Json = nlohmann::json;

const Json& part(const Json& whole, const char* path) {
  static const Json kNothing;
  const Json::json_pointer pointer{path};
  return whole.contains(pointer) ? whole[pointer] : kNothing;
}

// From Slurm 23.02 on, a number comes in an object that says whether it is set, and a state in a list.
std::string cell(const Json& whole, const char* path) {
  const Json& value = part(whole, path);
  if (value.is_object())
    return part(value, "/set") == true && part(value, "/infinite") != true ? cell(value, "/number") : "";
  if (value.is_array()) return value.empty() ? "" : cell(value, "/0");
  return value.is_string() ? value.get<std::string>() : value.is_number_unsigned() ? value.dump() : "";
}

std::string resource(const Json& whole, const char* path, const std::string& type, const std::string& name = "") {
  for (const Json& each : part(whole, path)) {
    if (cell(each, "/type") == type && cell(each, "/name") == name) return cell(each, "/count");
  }
  return {};
}

Row row_of_job(const Json& job, std::string place) {
  const std::string task = cell(job, "/array/task_id");
  const std::string memory = resource(job, "/tres/requested", "mem");
  return {std::move(place),
          {{"jobid", task.empty() || cell(job, "/array/job_id") == "0" ? cell(job, "/job_id")
                                                                       : cell(job, "/array/job_id") + '_' + task},
           {"jobname", cell(job, "/name")},
           {"state", cell(job, "/state/current")},
           {"exitcode", cell(job, "/exit_code/return_code")},
           {"end", cell(job, "/time/end")},
           {"elapsedraw", cell(job, "/time/elapsed")},
           {"timelimitraw", cell(job, "/time/limit")},
           {"reqmem", memory.empty() ? "" : memory + 'M'},
           {"alloccpus", resource(job, "/tres/allocated", "cpu")},
           {"nnodes", cell(job, "/allocation_nodes")},
           {"workdir", cell(job, "/working_directory")},
           {"submitline", cell(job, "/submit_line")},
           {"script", cell(job, "/script")}}};
}

}  // namespace

void read_sacct_json(const Source& source, FunctionRef<void(const Row&)> take) {
  constexpr int kDeepest = 32;
  const std::string name = printable(source.name);
  const auto refuse_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepest)
      throw Refusal{name + " nests more than " + std::to_string(kDeepest) + " deep; is it from `sacct --json`?"};
    return true;
  };
  const Json document = Json::parse(source.text, refuse_depth, false);
  if (!part(document, "/jobs").is_array())
    throw Refusal{name + " is not whole JSON with a list of \"jobs\"; save all that `sacct --json` prints"};
  for (size_t index = 0; const Json& job : document["jobs"]) {
    Row row = row_of_job(job, name + ": job " + std::to_string(++index));
    take(row);
    for (const Json& step : part(job, "/steps")) {
      take({row.place,
            {{"jobid", row.cells["jobid"] + ".step"},
             {"maxrss", resource(step, "/tres/requested/max", "mem")},
             {"ntasks", cell(step, "/tasks/count")},
             {"nnodes", cell(step, "/nodes/count")},
             {"tresusageinmax", "gres/gpumem=" + resource(step, "/tres/requested/max", "gres", "gpumem")}}});
    }
  }
}

}  // namespace sea::history
