// What the job's processes note about its use of files, for the history. Nothing depends on it but speed.
#pragma once

#include "table/changes.h"

namespace sea::view {

// The job is giving up this name, by removing or renaming it. Call before the entry changes.
void note_passing(Transaction& tx, Ref<Entry> entry);
// The job is renaming another file to this name. Call before the entry changes.
void note_replacing(Transaction& tx, Ref<Entry> entry);
void grow_footprint(Transaction& tx, int64_t bytes);
// A file that the job wrote is gone.
void shrink_footprint(Transaction& tx, int64_t bytes);
// The job has opened this file of the base's for the first time, on `fd`.
void note_input(Table& table, Handle<Entry> entry, int fd);
void note_listed(Table& table, Handle<Entry> directory);
// The job is asking for the status of this file of the base's.
void note_look(Table& table, Handle<Entry> entry);

// The job has named this path, which is in no base.
// True if the path is on a mount whose calls are counted.
bool note_call_outside(Table& table, std::string_view path);

// A thread tells of its reading only once it has read this much.
inline constexpr int64_t kReadingStep = 256 << 10;
// A thread has read this many bytes since it last said so, and the last of them from `fd`.
void note_reading(Table& table, int fd, uint64_t bytes);
// Other files can share it.
auto& slot_for_inode(auto& slots, uint64_t inode) { return slots[(inode * 0x9e3779b97f4a7c15 >> 32) % slots.size()]; }
// An estimate, which grows as the job reads this file on the base.
inline std::atomic<uint64_t>& bytes_read_from(const Table& table, uint64_t inode) {
  return slot_for_inode(table.header().bytes_read_by_inode, inode);
}

// A thread of a job with peers is about to read this much at the position of `fd`.
void note_reading_on(Table& table, int fd, size_t size);
// A job with peers is about to map a large file.
void note_mapping(Table& table, int fd, bool is_shared);

// An estimate of what the job has done with a file on the base.
struct Reading {
  int64_t end = 0;  // of what it has read or is reading from the start, without a gap
  bool is_mapped = false;
};
Reading reading_of(const Table& table, uint64_t inode);

}  // namespace sea::view
