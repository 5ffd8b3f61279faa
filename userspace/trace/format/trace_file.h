// A trace on disk: "sea trace\n", a version byte, and then encoded events in small zstd frames with checksums.
// Each frame stands alone, so a trace that is cut short or damaged is good up to there.
#pragma once

#include <memory>
#include <string>

#include "support/error.h"
#include "support/fd.h"
#include "trace/format/events.h"

struct ZSTD_CCtx_s;

namespace sea::trace {

inline constexpr uint8_t kTraceVersion = 1;

class TraceWriter {
 public:
  // The file is created now, but keeps what it holds until the first write. Throws Refusal.
  explicit TraceWriter(const std::string& path);
  TraceWriter(const TraceWriter&) = delete;
  TraceWriter& operator=(const TraceWriter&) = delete;
  ~TraceWriter();

  void write(Event event);
  // Sends what has been written so far to the file.
  void flush();
  // The same, at most once a second.
  void flush_if_due();
  // Gives the first error, after which nothing more was written.
  IoError close();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] uint64_t bytes_written() const { return bytes_written_; }

 private:
  void send(std::string_view bytes);

  std::string path_;
  bool created_ = false;
  Fd file_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  std::string pending_;
  uint64_t bytes_written_ = 0;
  Nanoseconds flush_due_ = 0;
  IoError error_;
};

// Gives a trace's events to `sink`, a Beginning first. Returns a warning that names the file if it is cut short or
// damaged, and otherwise nothing. Throws Refusal, naming the file, if not even its beginning can be read.
std::string read_trace(const std::string& path, Sink sink);
// The same for an open file.
std::string read_trace(int fd, const std::string& name, Sink sink);

// Whether this is a regular file that is neither empty nor a trace.
bool holds_other_than_trace(const std::string& path);

}  // namespace sea::trace
