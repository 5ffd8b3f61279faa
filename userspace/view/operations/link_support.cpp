#include "view/operations/link_support.h"

#include "view/clients.h"
#include "view/operations/create.h"

namespace sea::view {
namespace {

constexpr int kErrorBits = 8;

uint64_t nearest_preexisting(const Table& table, Ref<Entry> directory) {
  for (int step = 0; table[directory].parent && !table[directory].is_preexisting() && step < kLongestChain; ++step)
    directory = table[directory].parent;
  return table[directory].serial;
}

}  // namespace

int check_base_would_link(const Location& from, const Location& to) {
  if (stays_local(action_at(from)) || stays_local(action_at(to))) return 0;
  Table& table = to.table;
  const uint64_t pair = table.read(
      [&] { return nearest_preexisting(table, from.parent.ref) << 32 | nearest_preexisting(table, to.parent.ref); });
  const uint64_t key = (2 * pair + (from.parent == to.parent ? 1 : 0)) * 0x9e3779b97f4a7c15 >> kErrorBits;
  auto& verdicts = table.header().link_verdicts;
  std::atomic<uint64_t>& slot = verdicts[(key >> 40) % verdicts.size()];
  if (const uint64_t known = slot; known >> kErrorBits == key) return -static_cast<int>(known % (1 << kErrorBits));
  const int error =
      send_request(table, {.type = RequestType::try_link, .subject = to.parent, .source = from.parent}).error;
  // After any other error the link is made, and a flush that is refused saves a copy under each name.
  const int refusal = is_link_refusal(error) ? error : 0;
  slot = key << kErrorBits | -refusal;
  return refusal;
}

}  // namespace sea::view
