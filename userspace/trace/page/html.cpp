#include "trace/reports.h"

namespace sea::trace {

void write_html(const Analysis&, std::ostream&) {}
void write_perfetto(const Analysis&, std::ostream&) {}

}  // namespace sea::trace
