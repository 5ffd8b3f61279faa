#include "support/error.h"
#include "support/log.h"
#include "trace/collect/collector.h"

namespace sea::trace {

std::string choose_collector(Backend backend, const std::string& directory, bool traps,
                             FunctionRef<void(std::unique_ptr<Collector>)> use) {
  std::string why_not_ebpf;
  try {
    if (backend != Backend::preload) return use(make_ebpf_collector(directory)), "";
  } catch (const Refusal& refusal) {
    if (backend == Backend::ebpf) throw;
    why_not_ebpf = refusal.what();
  }
  use(make_preload_collector(directory, traps));
  return why_not_ebpf;
}

void mention_stand_in(const std::string& why_not_ebpf) {
  if (why_not_ebpf.empty()) return;
  log::info("eBPF is not available, so a preload library traces the job; `sea doctor` says why");
  log::debug(why_not_ebpf);
}

}  // namespace sea::trace
