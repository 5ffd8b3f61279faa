#include "history/record.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <random>

#include "policies/predictor/script.h"
#include "policies/predictor/sketch.h"

namespace sea::history {
namespace {

constexpr std::string_view kMark = "sea\3hist";
constexpr std::string_view kVersion2Mark = "sea\2hist";
constexpr std::string_view kVersion1Mark = "sea\1hist";

struct Version1Record {
  uint64_t id;
  uint64_t family;
  uint64_t identity;
  uint64_t program;
  predictor::Sketch sketch;
  int64_t named_input_bytes;
  int64_t requested_memory;
  int64_t requested_cpus;
  int64_t ended_at;
  int64_t status;
  int64_t peak_memory;
  int64_t footprint;
  int64_t peak_gpu_memory;
  std::array<double, 2> predicted_memory;  // its doubt was of another kind, and so cannot calibrate today's bounds
  Nanoseconds duration;
  uint64_t input_files;
  uint64_t input_bytes;
  uint64_t kept_files;
  uint64_t passing_names;
  Label label;
};

static_assert(sizeof(Version1Record) == 256 && sizeof(Record) == 408 && std::endian::native == std::endian::little);

Record upgraded(const Version1Record& old) {
  const predictor::Task task{old.identity,          old.program,          old.sketch,
                             old.named_input_bytes, old.requested_memory, old.requested_cpus};
  return {old.id,
          old.family,
          {task, old.ended_at, old.status, old.peak_memory, old.footprint, old.peak_gpu_memory, old.duration / 1000},
          old.input_files,
          old.input_bytes,
          old.kept_files,
          old.passing_names,
          old.label};
}

bool is_sound(const predictor::Run& run) {
  constexpr int64_t kLargest = int64_t{1} << 60;
  return run.task.input_bytes >= 0 && run.task.input_bytes <= kLargest &&
         std::ranges::all_of(predictor::kNeeds, [&](predictor::Need need) {
           const predictor::Forecast& forecast = run.forecasts[need];
           return run.amount(need) >= predictor::kUnknown && run.amount(need) <= kLargest &&
                  std::isfinite(forecast.given.level + forecast.given.doubt + forecast.by_model + forecast.by_history +
                                forecast.reliability);
         });
}

// Takes one from the start of `bytes`, if that has its mark and its checksum.
template <class Stored>
std::optional<Stored> take(std::string_view& bytes, std::string_view mark) {
  const size_t summed = mark.size() + sizeof(Stored);
  uint64_t checksum = 0;
  if (!bytes.starts_with(mark) || bytes.size() < summed + sizeof checksum) return {};
  std::memcpy(&checksum, bytes.data() + summed, sizeof checksum);
  if (checksum != predictor::fingerprint(bytes.substr(0, summed))) return {};
  Stored stored{};
  std::memcpy(static_cast<void*>(&stored), bytes.data() + mark.size(), sizeof stored);
  bytes.remove_prefix(summed + sizeof checksum);
  return stored;
}

// Version 2 has the fields of today's, but its sketch was made in another way, as was that of version 1.
std::optional<Record> take_earlier_version(std::string_view& bytes) {
  std::optional<Record> record = take<Record>(bytes, kVersion2Mark);
  if (const auto old = record ? std::nullopt : take<Version1Record>(bytes, kVersion1Mark)) record = upgraded(*old);
  if (record) record->run.task.sketch = predictor::with_words_alone(record->run.task.sketch);
  return record;
}

}  // namespace

Label label_of(std::string_view text) {
  Label label{};
  text.copy(label.data(), label.size());
  return label;
}

std::string text_of(const Label& label) { return {label.data(), strnlen(label.data(), label.size())}; }

std::vector<const predictor::Run*> runs_of(const std::vector<Record>& records) {
  std::vector<const predictor::Run*> runs(records.size());
  std::ranges::transform(records, runs.begin(), [](const Record& record) { return &record.run; });
  return runs;
}

uint64_t record_id(Nanoseconds ended_at, uint64_t salt) {
  constexpr uint64_t kRandomBits = (1 << 20) - 1;
  return (static_cast<uint64_t>(ended_at) & ~kRandomBits) | (salt & kRandomBits);
}

uint64_t new_record_id() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return record_id(now.count(), std::random_device{}());
}

std::string encode(const Record& record) {
  std::string bytes{kMark};
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
  const uint64_t checksum = predictor::fingerprint(bytes);
  return bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

bool decode(std::string_view& bytes, bool more_follow, std::vector<Record>& records) {
  constexpr size_t kLongestRecord = kMark.size() + sizeof(Record) + sizeof(uint64_t);
  bool whole = true;
  while (bytes.size() >= (more_follow ? kLongestRecord : 1)) {
    std::optional<Record> record = take<Record>(bytes, kMark);
    if (!record) record = take_earlier_version(bytes);
    if (!record) bytes.remove_prefix(std::min(bytes.find(kMark[0], 1), bytes.size()));
    const bool intact = record && is_sound(record->run);
    if (intact) records.push_back(*record);
    whole &= intact;
  }
  return whole;
}

}  // namespace sea::history
