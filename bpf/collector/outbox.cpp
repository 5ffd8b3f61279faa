#include "bpf/collector/outbox.h"

#include <sys/socket.h>

#include <cerrno>

namespace sea::collector {
namespace {

constexpr size_t kBlockSize = 64 << 10;
// Some two million records. This memory counts against the job's limit.
constexpr size_t kMostBlocks = (256 << 20) / kBlockSize;

}  // namespace

void Outbox::append(std::string_view bytes) {
  if (blocks_.empty() || blocks_.back().size() + bytes.size() > kBlockSize) blocks_.emplace_back().reserve(kBlockSize);
  blocks_.back().append(bytes);
}

void Outbox::add(std::string_view record) {
  if (blocks_.size() < kMostBlocks) return append(record);
  ++dropped_;
}

void Outbox::say(RecordType type, std::string_view text) {
  append(bytes_of(RecordHeader{static_cast<__u32>(sizeof(RecordHeader) + text.size()), type}));
  append(text);
}

void Outbox::report_losses(uint64_t lost_elsewhere) {
  const uint64_t total = lost_elsewhere + dropped_;
  if (total <= reported_ || blocks_.size() >= kMostBlocks) return;
  append(bytes_of(LostRecord{{sizeof(LostRecord), kLostRecord}, total - reported_}));
  reported_ = total;
}

bool Outbox::send(int flags) {
  while (!blocks_.empty()) {
    const std::string& block = blocks_.front();
    const ssize_t count = ::send(socket_, block.data() + sent_, block.size() - sent_, flags | MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno == EAGAIN;
    sent_ += count;
    if (sent_ < block.size()) continue;
    blocks_.pop_front();
    sent_ = 0;
  }
  return true;
}

bool Outbox::send_what_fits() { return send(MSG_DONTWAIT); }
bool Outbox::send_all() { return send(0); }

}  // namespace sea::collector
