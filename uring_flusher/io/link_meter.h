// Measures how fast large files travel between this node and the base.
#pragma once

#include "support/sys.h"

namespace sea::mover {

class LinkMeter {
 public:
  // Lasts as long as one file is on its way, and for a file that is sent, until it is synced.
  class Transfer {
   public:
    Transfer(LinkMeter& meter, int64_t bytes) : meter_{meter}, bytes_{bytes >= kLarge ? bytes : 0} {
      if (bytes_ > 0 && meter_.under_way_++ == 0) meter_.busy_since_ = sys::now();
    }
    Transfer(const Transfer&) = delete;
    Transfer& operator=(const Transfer&) = delete;
    ~Transfer() {
      meter_.pending_bytes_ += bytes_;
      if (bytes_ == 0 || --meter_.under_way_ > 0) return;
      meter_.busy_ += sys::now() - meter_.busy_since_;
      meter_.bytes_ = meter_.pending_bytes_;
    }

   private:
    static constexpr int64_t kLarge = 1 << 20;  // a smaller file's time is mostly that of its requests
    LinkMeter& meter_;
    int64_t bytes_;
  };

  // 0 if no large file has travelled.
  [[nodiscard]] double bytes_a_second() const {
    return busy_ > 0 ? static_cast<double>(bytes_) * kSecond / static_cast<double>(busy_) : 0;
  }

 private:
  size_t under_way_ = 0;
  Nanoseconds busy_since_ = 0;
  Nanoseconds busy_ = 0;
  int64_t bytes_ = 0;
  int64_t pending_bytes_ = 0;  // with those of a busy time that has not ended
};

}  // namespace sea::mover
