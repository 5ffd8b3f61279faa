#include "peers/pins.h"

#include "support/path.h"

namespace sea::peers {
namespace {

constexpr Nanoseconds kLongestPin = 200 * kMillisecond;

}  // namespace

uint32_t Pins::add(const std::string& path) {
  const size_t index = ++last_pin_ % pins_.size();
  pins_[index] = {path, sys::now() + kLongestPin};
  return table_.header().peers.pins[index] = last_pin_;
}

Task<> Pins::wait_for_job(std::string path) {
  for (size_t index = 0; index < pins_.size(); ++index) {
    const Pin& pin = pins_[index];
    while (table_.header().peers.pins[index] != 0 && sys::now() < pin.until && is_within(pin.path, path))
      co_await loop_.sleep(kMillisecond / 10);
  }
  co_return {};
}

}  // namespace sea::peers
