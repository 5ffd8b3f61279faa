// A job's processes inside an Apptainer container.
//
// The engine is an unintercepted process, like any program that Sea cannot enter. If the container's first process then
// joins the run, the mover ends the pass-through, and records under which other paths the container sees
// the bases.
#pragma once

#include <optional>

#include "table/table.h"

namespace sea::view {

// Inside a container, the engine's process id.
inline constexpr const char* kEngineVariable = "SEA_ENGINE_PID";

inline bool is_container_engine(std::string_view path) {
  return last_component(path) == "apptainer" || last_component(path) == "singularity";
}

// As a process joins the run. `engine` is that variable's value, or null. False if it must stay outside the run.
bool find_container(Table& table, const char* engine, bool has_library);
// Null outside a container.
const Container* own_container();

// These paths, as this process has them. The first is empty in an image that cannot load it.
std::string_view library_for_children(const Table& table);
const char* loader_for_children(const Table& table);

struct Bind {
  std::string_view shown;  // where the container has it
  std::string_view real;   // the same directory by its base's own path
  bool read_only;          // there, and not on the node
};
// The deepest that holds this path.
std::optional<Bind> bind_holding(const Table& table, std::string_view path);
bool is_read_only_in_container(const Table& table, std::string_view path);
// For any container that is running.
bool holds_source_of_bind(Table& table, std::string_view path);

}  // namespace sea::view
