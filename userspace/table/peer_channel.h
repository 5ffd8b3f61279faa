// How the job and the mover reach `sea-peer`, the process that speaks to the step's other nodes.
#pragma once

#include <array>
#include <atomic>

#include "support/path.h"
#include "table/ref.h"
#include "table/shared_mutex.h"

namespace sea::view {

struct Entry;

// How a run shares its bases with the other tasks of its step.
enum class Company : uint8_t {
  none,
  peers,        // from node to node: see docs/nodes-protocol.md
  through_base  // every file is written straight to the base
};

// What this node may take for granted about the names in a directory.
enum class Sharing : uint8_t {
  unknown,  // nothing, unless the directory is private, as it is if this node holds its name
  busy,     // other nodes may work in it, so each name that this node does not hold needs a question
  quiet,    // no node holds a name in it, and this node will be told before one does
};

// Why the job wants to hold a name.
enum class Purpose : uint8_t { create, change, truncate, move_directory, last = move_directory };

// Of a file in another node's tier, as the job sees it there.
struct FileStatus {
  uint64_t version;  // differs after any change, and is 0 while the file is open to write
  uint64_t inode;
  int64_t size;
  int64_t blocks;
  Nanoseconds atime;
  Nanoseconds mtime;
  Nanoseconds ctime;
  uint32_t mode;
  uint32_t owner;
  uint32_t group;
  uint16_t links;
  uint16_t has_attributes;  // extended ones
};

// What a question about a name has found.
struct Whereabouts {
  enum Place : uint8_t {
    here,     // the table has it right
    on_base,  // another node has changed it, and only a new look at the base can tell how
    nowhere,
    elsewhere,  // it is a file in the tier of `holder`
    unknown,    // it has just changed, so the question must be put again
  };
  Place place;
  uint32_t holder;
  uint64_t ticket;
  FileStatus status;
};

struct PeerRequest {
  enum Type : uint8_t { look, take, fetch, remove, list, flush, flush_with_scratch, input, input_if_read_through };
  Type type;
  Purpose purpose;
  Handle<Entry> directory;  // or the file itself, for an input
  Whereabouts seen;

  [[nodiscard]] bool is_for_input() const { return type == input || type == input_if_read_through; }
};

struct PeerReply {
  int error;  // negative
  Whereabouts found;
  uint32_t pin;   // for `take`: the job clears this place in PeerChannel::pins when its call is over, unless it is 0
  uint32_t copy;  // for `fetch`: its number, and its tier
  uint8_t tier;
};

struct PeerSlot {
  enum Progress : uint32_t { idle, asked, taken, answered };

  SharedMutex alive;  // held by the thread that asks
  std::atomic<uint32_t> progress;
  uint32_t ticket;
  PeerRequest request;
  std::array<char, NAME_MAX + 1> name;
  PeerReply reply;
};

struct PeerChannel {
  static constexpr size_t kPins = 256;

  SharedMutex alive;  // held by `sea-peer`
  std::atomic<uint32_t> doorbell;
  std::atomic<uint32_t> names_unmarked;  // counts the times that this node has ceased to hold something
  std::atomic<bool> has_lost_a_node;
  // A directory has been renamed with a file in it open to write, so any file on the base may be that one.
  std::atomic<bool> has_unknown_writers;
  // Before the mover destroys what the base had, the other nodes must save what they have written by the first time.
  std::atomic<Nanoseconds> flush_wanted_as_of;
  std::atomic<Nanoseconds> flushed_as_of;
  std::atomic<bool> has_flush_failed;
  std::array<std::atomic<uint32_t>, kPins> pins;
  std::array<PeerSlot, 64> slots;

  void ring() {
    ++doorbell;
    sys::wake_all(doorbell);
  }
  // False if nobody answers here any more.
  bool is_served();
};

}  // namespace sea::view
