// The job's side of moving a file while it is open.
//
// The mover raises the table's migration count, waits until no thread can be between a look at that count
// and a system call, and copies the file. Each process that then finds the count changed swaps its
// descriptors for new ones. The mover gives all who shared a descriptor the same new one, so offsets stay shared.
#pragma once

#include "table/table.h"

namespace sea::view {

// False in a child of vfork, whose memory is its parent's.
bool owns_process_state(bool in_doubt = true);

inline constinit std::atomic<uint32_t> migrations_seen{0};
void swap_moved_descriptors(Table& table);

// Comes before each use of a descriptor that could be a local file's, with nothing between that may sleep.
inline void catch_up(Table& table) {
  // The mover's wait allows for a thread that has just read the old count.
  if (table.header().migrations.load(std::memory_order_acquire) != migrations_seen.load(std::memory_order_relaxed)) {
    swap_moved_descriptors(table);
  }
}

// For a LockCarrier, in place of catch_up(): follows each file that has moved, and takes its locks there.
void swap_with_locks(Table& table);

// The tier that holds the job's file on this descriptor, or -1. Never waits for the base.
int tier_of_descriptor(Table& table, int fd, struct stat& status);

// The path by which another process reaches this one's descriptor.
Text<64> path_for_mover(Table& table, int fd);

// The status flags that a replacement takes over.
inline constexpr int kCarriedFlags = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_PATH;

// Whether some process has been given a replacement for the description that is open on `fd`.
bool has_been_swapped(int fd);

// One descriptor over a Unix socket, with no other message. ENOMSG: the answer held none. EMFILE: it was dropped.
int send_descriptor(int socket, int fd);
int receive_descriptor(int socket);
// Calls bind or connect, by number, on the run's socket, however long its directory's path is.
int reach_socket(const Table& table, long call, int socket);

}  // namespace sea::view
