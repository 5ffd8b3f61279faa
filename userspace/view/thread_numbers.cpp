#include "view/thread_numbers.h"

#include "view/clients.h"

namespace sea::view {
namespace {

constexpr const char* kOwnNamespace = "/proc/self/ns/pid";

struct Numbers {
  int32_t own = 0;
  int32_t on_node = 0;
};

int32_t number_on_node(Table& table, int32_t own, Numbers& known) {
  if (own == known.own && known.on_node != 0) return known.on_node;
  if (is_in_nodes_namespace(table)) return (known = {own, own}).on_node;
  const Request request{
      .type = RequestType::find_thread, .process = own, .pid_namespace = sys::namespace_at(kOwnNamespace)};
  return (known = {own, send_request(table, request).thread}).on_node;
}

}  // namespace

bool is_in_nodes_namespace(const Table& table) {
  const uint64_t own = sys::namespace_at(kOwnNamespace);
  return own == 0 || own == table.settings().pid_namespace;
}

int32_t process_on_node(Table& table) {
  static constinit thread_local Numbers known;
  return number_on_node(table, sys::process_id(), known);
}

int32_t thread_on_node(Table& table) {
  static constinit thread_local Numbers known;
  return number_on_node(table, sys::status(SYS_gettid), known);
}

}  // namespace sea::view
