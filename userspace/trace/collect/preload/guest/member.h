// This process's place in a trace. The rules at the top of intercept/common/next.h hold in this library too, and one
// more: whatever becomes of the collector, each call reaches the next definition and gives the job its answer.
#pragma once

#include "intercept/common/symbols.h"
#include "intercept/common/variables.h"
#include "intercept/common/words.h"
#include "trace/collect/preload/channel.h"

namespace sea::trace::preload {

using namespace sea::preload;

inline constexpr Variables kVariables{kTraceVariable, "SEA_TRACE_ADDED", true};
inline constexpr unsigned kMostDescriptors = 1 << 17;

// Reads as zeros again in the child of a fork. A child of vfork sees its parent's.
struct ProcessState {
  std::atomic<uint32_t> id;
  uint32_t parent;
  std::atomic<uint64_t> sharings;  // times that its descriptors have gone to another process
  std::atomic<Nanoseconds> unreported_mutex_wait;
  std::atomic<unsigned> descriptors_end;
  std::atomic<uint32_t> clock_reads;
  std::atomic<uint32_t> files_opened;

  std::atomic<bool> has_threads;
  std::atomic<bool> exiting;
  std::array<std::atomic<uint64_t>, kMostDescriptors> descriptors;
};

// The library and the loader each define these four.
void after_joining();
// Whether the library of `sea run` is in this process too. A thread can have only one trap, and it must be the run's.
bool is_beside_run();
// Whether the job would find nothing at this path.
bool is_missing(At path);
// As readlink does, gives the path that the job knows for one in a tier of the run that is traced. Zero for any other.
long path_in_run(std::string_view real, char* out, size_t room);

// Whether calls are being recorded. The rest of this file is only for when they are.
bool is_tracing();
void before_fork();
void after_fork();
Channel& channel();
ProcessState& process_state();
// False after vfork, when the state must be left as the parent had it.
bool owns_state();

Nanoseconds now();

// A call, from the next definition, with libc's kind of result.
using Call = FunctionRef<long()>;

struct Outcome {
  long result;
  Nanoseconds start;
  Nanoseconds duration;
};

inline Outcome timed(Call call) {
  const Nanoseconds start = now();
  const long result = call();
  return {result, start, now() - start};
}

// Each counts a lost event if there is no room.
bool send(Message message, const Texts& texts = {});
uint32_t claim_slot();
// From here on this program makes calls that are not recorded.
inline void note_unseen() { send({.kind = Message::unseen, .time = now()}); }

// As with_variables, unless the environment belongs to another trace.
long with_trace_variables(char* const* environment, FunctionRef<long(char* const*)> use);

}  // namespace sea::trace::preload
