#include "uring_flusher/common/growing_text.h"

#include <algorithm>
#include <array>

#include "support/sys.h"

namespace sea::mover {

bool is_growing_text(const view::Local& local, int fd, bool has_writer) {
  if (local.kind != view::Kind::file || local.update || local.mapping.is_writable() ||
      !(has_writer || local.writes.is_reopened()))
    return false;
  std::array<char, 1024> start;
  const long size = sys::call(SYS_pread64, fd, start.data(), start.size(), 0);
  // From the bell to the carriage return, and escape: what progress bars and colours are made of.
  const auto is_text = [](unsigned char c) { return c >= ' ' || (c >= '\a' && c <= '\r') || c == '\033'; };
  return size > 0 && std::all_of(start.begin(), start.begin() + size, is_text);
}

}  // namespace sea::mover
