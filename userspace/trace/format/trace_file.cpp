#include "trace/format/trace_file.h"

#include <unistd.h>
#include <zstd.h>

#include <algorithm>

#include "trace/format/encoding.h"

namespace sea::trace {
namespace {

constexpr std::string_view kMagic = "sea trace\n";
constexpr size_t kFrameBytes = 256 << 10;
// No writer makes a larger one, so a frame that claims to be is damaged.
constexpr size_t kLargestFrame = kFrameBytes + kLargestEvent + 64;

// Appends up to `size` bytes, and fewer only at the end of the file.
void read_more(int fd, const std::string& name, size_t size, std::string& out) {
  size_t filled = out.size();
  out.resize(filled + size);
  while (filled < out.size()) {
    const long got = sys::call(SYS_read, fd, &out[filled], out.size() - filled);
    if (got == 0) break;
    if (got < 0 && got != -EINTR)
      throw Refusal{IoError{static_cast<int>(-got), "read", name}.message() + "; name a file that `sea trace` wrote"};
    filled += std::max(got, 0L);
  }
  out.resize(filled);
}

void check_header(int fd, const std::string& name) {
  std::string header;
  read_more(fd, name, kMagic.size() + 1, header);
  const std::string cure = "; make one with: sea trace -o TRACE -- COMMAND...";
  if (header.empty()) throw Refusal{printable(name) + " is empty, and so is not a trace" + cure};
  if (!header.starts_with(kMagic) && !kMagic.starts_with(header))
    throw Refusal{printable(name) + " is not a trace of Sea's" + cure};
  if (header.size() > kMagic.size() && static_cast<uint8_t>(header.back()) != kTraceVersion) {
    throw Refusal{printable(name) + " is a trace of version " + std::to_string(static_cast<uint8_t>(header.back())) +
                  ", and this Sea reads version " + std::to_string(kTraceVersion) + "; read it with a newer Sea"};
  }
}

class Frames {
 public:
  enum class Next : uint8_t { frame, end, damaged };

  Frames(int fd, const std::string& name) : fd_{fd}, name_{name} {}

  Next read(std::string& contents) {
    for (;;) {
      const std::string_view rest = std::string_view{input_}.substr(used_);
      const size_t size = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
      if (ZSTD_isError(size) == 0) return used_ += size, unpack(rest.substr(0, size), contents);
      if (rest.size() > ZSTD_compressBound(kLargestFrame)) return Next::damaged;
      input_.erase(0, std::exchange(used_, 0));
      const size_t before = input_.size();
      read_more(fd_, name_, 1 << 20, input_);
      if (input_.size() == before) return Next::end;
    }
  }

 private:
  Next unpack(std::string_view frame, std::string& contents) {
    const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
    if (size > kLargestFrame) return Next::damaged;
    contents.resize(size);
    return ZSTD_decompressDCtx(context_.get(), contents.data(), size, frame.data(), frame.size()) == size
               ? Next::frame
               : Next::damaged;
  }

  int fd_;
  const std::string& name_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string input_;
  size_t used_ = 0;
};

}  // namespace

TraceWriter::TraceWriter(const std::string& path) : path_{path}, compressor_{ZSTD_createCCtx(), ZSTD_freeCCtx} {
  file_ = Fd{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  created_ = static_cast<bool>(file_);
  if (file_.get() == -EEXIST) file_ = Fd{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)};
  if (!file_) {
    throw Refusal{IoError{-file_.get(), "write the trace to", path}.message() +
                  "; name a file in a directory that exists and that you may write in"};
  }
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
}

bool holds_other_than_trace(const std::string& path) {
  struct stat status {};
  if (sys::stat(AT_FDCWD, path.c_str(), status, 0) != 0 || !S_ISREG(status.st_mode)) return false;
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string start(kMagic.size(), '\0');
  start.resize(std::max(sys::call(SYS_read, file.get(), start.data(), start.size()), 0L));
  return !kMagic.starts_with(start);
}

TraceWriter::~TraceWriter() {
  if (created_ && bytes_written_ == 0) sys::unlink(AT_FDCWD, path_.c_str());
}

void TraceWriter::write(Event event) {
  encode(event, pending_);
  // A cut loses a whole frame, so none is more than a small part of the trace.
  if (pending_.size() >= std::clamp<size_t>(bytes_written_ / 4, 2 << 10, kFrameBytes)) flush();
}

void TraceWriter::flush() {
  if (pending_.empty()) return;
  if (bytes_written_ == 0) {
    sys::call(SYS_ftruncate, file_.get(), 0);
    send(std::string{kMagic} + static_cast<char>(kTraceVersion));
  }
  std::string frame(ZSTD_compressBound(pending_.size()), '\0');
  const size_t size = ZSTD_compress2(compressor_.get(), frame.data(), frame.size(), pending_.data(), pending_.size());
  pending_.clear();
  if (ZSTD_isError(size) != 0 && !error_) error_ = {ENOMEM, "compress", path_};
  send(std::string_view{frame}.substr(0, size));
}

void TraceWriter::flush_if_due() {
  if (sys::now() < flush_due_) return;
  flush();
  flush_due_ = sys::now() + kSecond;
}

void TraceWriter::send(std::string_view bytes) {
  while (!bytes.empty() && !error_) {
    const long sent = sys::call(SYS_write, file_.get(), bytes.data(), bytes.size());
    if (sent < 0 && sent != -EINTR) error_ = {static_cast<int>(-sent), "write", path_};
    bytes.remove_prefix(std::max(sent, 0L));
    bytes_written_ += std::max(sent, 0L);
  }
}

IoError TraceWriter::close() {
  flush();
  const int closed = sys::close(file_.release());
  return closed < 0 && !error_ ? IoError{-closed, "close", path_} : error_;
}

std::string read_trace(int fd, const std::string& name, Sink sink) {
  check_header(fd, name);
  Frames frames{fd, name};
  Frames::Next next = Frames::Next::frame;
  uint64_t events = 0;
  bool ended = false;
  for (std::string contents;
       next == Frames::Next::frame && !ended && (next = frames.read(contents)) == Frames::Next::frame;) {
    for (std::string_view bytes = contents; !bytes.empty() && !ended && next == Frames::Next::frame;) {
      Event event;
      const Decoded decoded = decode(bytes, event);
      if (decoded == Decoded::unknown_event) continue;
      if (decoded != Decoded::event || std::holds_alternative<Beginning>(event) != (events == 0)) {
        next = Frames::Next::damaged;
        break;
      }
      ++events;
      ended = std::holds_alternative<Ending>(event);
      sink(std::move(event));
    }
  }
  if (ended) return {};
  const std::string fault = printable(name) + (next == Frames::Next::damaged ? " is damaged" : " is cut short");
  if (events == 0) throw Refusal{fault + " before its first event; trace the job again"};
  return fault + " after " + counted(events, "event") + ", so the rest of the job is missing from it";
}

std::string read_trace(const std::string& path, Sink sink) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) throw Refusal{IoError{-file.get(), "open", path}.message() + "; name a file that `sea trace` wrote"};
  return read_trace(file.get(), path, sink);
}

}  // namespace sea::trace
