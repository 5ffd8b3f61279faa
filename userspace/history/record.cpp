#include "history/record.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <random>

#include "policies/predictor/script.h"

namespace sea::history {
namespace {

constexpr std::string_view kMark = "sea\1hist";
constexpr size_t kEncodedBytes = kMark.size() + sizeof(Record) + sizeof(uint64_t);
static_assert(kEncodedBytes == 272 && std::endian::native == std::endian::little);

bool is_sound(const predictor::Run& run) {
  constexpr int64_t kLargest = int64_t{1} << 60;
  const auto is_size = [](int64_t bytes) { return bytes >= 0 && bytes <= kLargest; };
  return is_size(run.task.input_bytes) && is_size(run.peak_memory) && is_size(run.footprint) &&
         std::isfinite(run.predicted_memory.level) && std::isfinite(run.predicted_memory.doubt);
}

}  // namespace

std::string Record::name() const { return {label.data(), strnlen(label.data(), label.size())}; }

std::string Record::task() const {
  const size_t start = std::min(name().size() + 1, label.size());
  return {label.data() + start, strnlen(label.data() + start, label.size() - start)};
}

std::array<char, 40> label_for(std::string_view name, std::string_view task) {
  std::array<char, 40> label{};
  const size_t end =
      name.copy(label.data(), label.size() - (task.empty() ? 0 : std::min(task.size() + 1, label.size() / 2)));
  if (end < label.size()) task.copy(label.data() + end + 1, label.size() - end - 1);
  return label;
}

uint64_t new_record_id() {
  constexpr uint64_t kRandomBits = (1 << 20) - 1;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return (static_cast<uint64_t>(now.count()) & ~kRandomBits) | (std::random_device{}() & kRandomBits);
}

std::string encode(const Record& record) {
  std::string bytes{kMark};
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
  const uint64_t checksum = predictor::fingerprint(bytes);
  return bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

bool decode(std::string_view bytes, std::vector<Record>& records) {
  bool whole = !bytes.empty();
  while (bytes.size() >= kEncodedBytes) {
    Record record;
    uint64_t checksum = 0;
    std::memcpy(static_cast<void*>(&record), bytes.data() + kMark.size(), sizeof record);
    std::memcpy(&checksum, bytes.data() + kMark.size() + sizeof record, sizeof checksum);
    const bool intact =
        checksum == predictor::fingerprint(bytes.substr(0, kEncodedBytes - sizeof checksum)) && is_sound(record.run);
    if (intact) records.push_back(record);
    whole &= intact;
    bytes.remove_prefix(intact ? kEncodedBytes : std::min(bytes.find(kMark, 1), bytes.size()));
  }
  return whole && bytes.empty();
}

}  // namespace sea::history
