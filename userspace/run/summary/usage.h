// What a finished run needed, and how it used its files.
#pragma once

#include "run/summary/report.h"
#include "uring_flusher/mover.h"
#include "uring_flusher/prefetch/input_order.h"
#include "uring_flusher/prefetch/startup.h"

namespace sea::run {

struct Usage {
  struct Name {
    std::string path;  // relative to its base
    int64_t size = 0;
    bool is_rewritten = false;  // the job wrote it, and later changed or replaced it
    bool is_directory = false;
    Nanoseconds first_use = 0;   // of an input, from the start of the run
    std::string path_on_base{};  // of a large input that the job has read there, so that the page cache shows how much
  };
  // Each list is a sample of at most a few thousand.
  std::vector<Name> inputs;  // in order of first use
  std::vector<Name> kept;
  std::vector<Name> passing;
  std::vector<std::string> listed;
  std::vector<std::string> unread;  // files that the run has seen on the base, and the job has left alone
  uint64_t unread_step = 1;         // each of those stands for this many
  uint64_t input_files = 0;
  uint64_t input_bytes = 0;
  uint64_t kept_files = 0;
  uint64_t passing_names = 0;
  uint64_t bytes_read = 0;  // or mapped, from any file, roughly
  mover::Startup startup;

  static Usage of(view::Table& table, const mover::Inputs& inputs, const mover::Startup& startup);
};

}  // namespace sea::run
