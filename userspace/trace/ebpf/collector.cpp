#include "trace/collector.h"

#include "support/error.h"

namespace sea::trace {

std::unique_ptr<Collector> make_ebpf_collector(const std::string&) { throw Refusal{"not built"}; }

}  // namespace sea::trace
