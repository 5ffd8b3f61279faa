#include "policies/schedule/flush_timing.h"

#include <algorithm>

namespace sea::schedule {
namespace {

constexpr Nanoseconds kLatestLook = kSecond;
// For a file that stays open when the job has called fsync, or time is short.
constexpr Nanoseconds kHurriedCheckpoint = 5 * kSecond;
// A file this large holds up the end if it waits. One that the job has not read back so soon is probably a result.
constexpr int64_t kLargeOutput = 8 << 20;
constexpr Nanoseconds kDelayForLargeOutput = 500 * kMillisecond;
// Long enough for a program that makes a file in several steps, as image libraries do.
constexpr Nanoseconds kEarlyDelay = 40 * kMillisecond;
constexpr int64_t kLargestSignal = 4096;
constexpr Nanoseconds kUsualDelay = 5 * kSecond;
// With the sending itself, this stays under a second.
constexpr Nanoseconds kUpdateDelay = 500 * kMillisecond;
constexpr Nanoseconds kFirstRetry = 250 * kMillisecond;
constexpr unsigned kMostDoublings = 5;

Nanoseconds later(Nanoseconds time, Nanoseconds delay) { return delay > kNever - time ? kNever : time + delay; }

// A file that is open is looked at again after a fraction of its age.
Nanoseconds next_look(const DirtyFile& file, Nanoseconds now) {
  return now + std::clamp((now - file.touched_at) / 4, kSoonestLook, kLatestLook);
}

// Each sending costs a few requests, and a reading of all that was sent before, so many logs and long ones go less
// often.
Nanoseconds time_between_checkpoints(const TimingSettings& settings, const DirtyFile& file) {
  constexpr int64_t kLogsAtFullPace = 32;
  constexpr int64_t kLogBytesAtFullPace = 64 << 20;
  constexpr int64_t kSteps = 10;
  const bool is_followed =
      file.is_log && file.priority == FlushPriority::timely && settings.delay < settings.checkpoint;
  const int64_t steps =
      1 + std::max(static_cast<int64_t>(settings.logs) / kLogsAtFullPace, file.size / kLogBytesAtFullPace);
  const Nanoseconds usual = is_followed && steps < kSteps ? settings.checkpoint / kSteps * steps : settings.checkpoint;
  return std::min(usual, settings.draining || file.was_synced ? kHurriedCheckpoint : kNever);
}

Nanoseconds closed_due(const TimingSettings& settings, const DirtyFile& file, Nanoseconds now, bool link_is_idle) {
  const Nanoseconds quiet_since = std::max(file.touched_at, now - std::clamp<Nanoseconds>(file.quiet_for, 0, now));
  const Nanoseconds due = later(quiet_since, delay_for(settings, file));
  const bool may_be_result = file.priority == FlushPriority::timely && file.size >= kLargeOutput && !file.has_been_read;
  if (!settings.flushes_large_files_early || !may_be_result) return due;
  return std::min(due, (link_is_idle ? quiet_since : std::max(quiet_since, now)) + kDelayForLargeOutput);
}

}  // namespace

Nanoseconds delay_for(const TimingSettings& settings, const DirtyFile& file) {
  if (file.priority == FlushPriority::scratch) return kNever;
  if (settings.draining || settings.writes_through || file.is_direct) return 0;
  if (file.is_shared_update) return kUpdateDelay;
  if (file.priority == FlushPriority::timely)
    return file.was_synced ? 0 : std::min(settings.delay, file.is_early ? kEarlyDelay : kNever);
  // The deferred file may be a checkpoint, which nobody has agreed to risk.
  if (settings.rules_are_remembered) return file.was_synced ? 0 : std::min(settings.delay, kUsualDelay);
  // Another node may be waiting for a marker or a lock file, and a guess must not keep that from it for good.
  const bool may_be_signal = settings.rules_are_learned && !file.is_directory && file.size <= kLargestSignal;
  return may_be_signal ? settings.checkpoint : kNever;
}

Nanoseconds end_of_delay(const TimingSettings& settings, const DirtyFile& file) {
  return later(file.touched_at, delay_for(settings, file));
}

Nanoseconds checkpoint_due(const TimingSettings& settings, const DirtyFile& file) {
  const Nanoseconds delay = delay_for(settings, file);
  if (file.is_shared_update && delay != kNever) return file.dirty_since + kUpdateDelay;
  // Another node could open a checkpoint, and lose its writes to the next one.
  if (delay == kNever || !file.is_regular || (settings.spans_nodes && !settings.draining)) return kNever;
  return later(file.dirty_since, std::max(time_between_checkpoints(settings, file), file.has_writer ? 0 : delay));
}

Due when_due(const TimingSettings& settings, const DirtyFile& file, Nanoseconds now, bool link_is_idle) {
  if (file.is_moving) return {.next_look = next_look(file, now)};
  const Nanoseconds checkpoint = checkpoint_due(settings, file);
  if (checkpoint <= now) return {Due::Verdict::checkpoint};
  const Nanoseconds next = file.has_writer ? next_look(file, now) : closed_due(settings, file, now, link_is_idle);
  return next <= now ? Due{Due::Verdict::flush} : Due{.next_look = std::min(next, checkpoint)};
}

Nanoseconds retry_delay(unsigned failures) { return kFirstRetry << std::min(failures - 1, kMostDoublings); }

}  // namespace sea::schedule
