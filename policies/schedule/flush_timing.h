// When a dirty file is due on the base. What must arrive before it is a separate question.
#pragma once

#include "support/nanoseconds.h"

namespace sea::schedule {

inline constexpr Nanoseconds kNever = INT64_MAX;
// A file that has changed is looked at within this time, to learn its size and whether it is still open.
inline constexpr Nanoseconds kSoonestLook = 20 * kMillisecond;

// How soon the policy wants a local file on the base, most urgent first.
enum class FlushPriority : uint8_t { timely, deferred, scratch };

// What holds for every file of a run.
struct TimingSettings {
  Nanoseconds delay = 0;
  Nanoseconds checkpoint = 0;
  bool flushes_large_files_early = false;
  bool rules_are_learned = false;
  bool rules_are_remembered = false;  // nobody chose them
  bool spans_nodes = false;
  bool writes_through = false;
  bool draining = false;  // the job is about to be killed, or has ended
  size_t logs = 0;        // that are behind on the base
};

struct DirtyFile {
  FlushPriority priority = FlushPriority::timely;
  bool is_direct = false;  // at a `direct` path
  bool is_directory = false;
  bool is_regular = true;
  bool was_synced = false;  // the job has called fsync
  bool is_moving = false;   // to another tier
  int64_t size = 0;         // the room that it takes
  Nanoseconds touched_at = 0;
  bool is_shared_update = false;  // it gathers changes to a file that other nodes may use
  bool is_early = false;          // a rule expects that the job has finished with it
  // The delay does not depend on the rest.
  Nanoseconds dirty_since = 0;
  bool has_writer = false;
  Nanoseconds quiet_for = kNever;  // by the file's own times, which show writes that Sea does not see
  bool has_been_read = false;      // since it was last written
  bool is_log = false;
};

struct Due {
  enum class Verdict : uint8_t { wait, flush, checkpoint };
  Verdict verdict = Verdict::wait;
  Nanoseconds next_look = kNever;  // when to ask again about a file that waits, unless it changes first
};

// How long the file must be left alone before it is flushed. kNever: until the end, or until room runs out.
Nanoseconds delay_for(const TimingSettings& settings, const DirtyFile& file);
// When that delay ends, if nothing has written to the file since `touched_at`.
Nanoseconds end_of_delay(const TimingSettings& settings, const DirtyFile& file);
// Text that has gained more since its last flush is data, which nobody reads as it comes.
inline constexpr int64_t kMostThatALogGains = 1 << 20;
// When it is copied to the base however often the job changes it, or kNever.
Nanoseconds checkpoint_due(const TimingSettings& settings, const DirtyFile& file);
Due when_due(const TimingSettings& settings, const DirtyFile& file, Nanoseconds now, bool link_is_idle);

// Whether `early` rules are heeded, given how many of their files the job has gone on to change or remove.
constexpr bool heeds_early_rules(uint64_t mistakes, uint64_t files_flushed) { return mistakes <= files_flushed / 32; }

// How long to wait after this many failures in a row, which is at least one.
Nanoseconds retry_delay(unsigned failures);

}  // namespace sea::schedule
