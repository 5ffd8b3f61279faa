#include "uring_flusher/flush/patching.h"

#include <cstring>

#include "support/files.h"
#include "table/areas.h"
#include "uring_flusher/flush/updated_file.h"
#include "uring_flusher/io/copier.h"

namespace sea::mover {
namespace {

constexpr int64_t kStep = 8 << 20;
constexpr size_t kPage = 4096;

long write_at(int fd, std::string_view bytes, int64_t offset) {
  const long moved = sys::seek(fd, offset, SEEK_SET);
  return moved < 0 ? moved : write_all(fd, bytes);
}

// A part of the file, as it is and as it was. Beyond the original's end it was zeros.
struct Stretch {
  int64_t offset;
  std::string now;
  std::string before;

  // Blocks, like the rest.
  int read(int local, int original, int64_t size) {
    const int error = std::min(read_at(local, offset, size, now), read_at(original, offset, size, before));
    before.resize(now.size());
    return error;
  }

  // Whole pages, for a file that nobody else changes. Gives the bytes written, or an error.
  [[nodiscard]] long write_pages(int base) const {
    long written = 0;
    const auto differs = [&](size_t at) { return at < now.size() && now.compare(at, kPage, before, at, kPage) != 0; };
    for (size_t at = 0; at < now.size(); at += kPage) {
      const size_t start = at;
      while (differs(at)) at += kPage;
      const std::string_view bytes = std::string_view{now}.substr(start, at - start);
      if (const long error = bytes.empty() ? 0 : write_at(base, bytes, offset + static_cast<int64_t>(start)))
        return error;
      written += std::ssize(bytes);
    }
    return written;
  }

  // Only the changed bytes, since those between them may be another node's. Numbers often differ in all but a byte or
  // two, so a short gap is bridged with what the base has there.
  [[nodiscard]] long write_bytes(int base) const {
    constexpr size_t kLongestGap = 7;
    long written = 0;
    std::string bytes;
    for (size_t start = 0; (start = std::mismatch(now.begin() + static_cast<ptrdiff_t>(start), now.end(),
                                                  before.begin() + static_cast<ptrdiff_t>(start))
                                        .first -
                                    now.begin()) < now.size();) {
      size_t end = start + 1;
      bool has_gap = false;
      for (size_t at = end; at < now.size() && at <= end + kLongestGap; ++at) {
        if (now[at] != before[at]) has_gap |= std::exchange(end, at + 1) != at;
      }
      const int64_t place = offset + static_cast<int64_t>(start);
      if (const int error = has_gap ? read_at(base, place, static_cast<int64_t>(end - start), bytes) : 0) return error;
      bytes.resize(end - start);
      for (size_t at = start; at < end; ++at) {
        if (now[at] != before[at]) bytes[at - start] = now[at];
      }
      if (const long error = write_at(base, bytes, place)) return error;
      written += std::ssize(bytes);
      start = end;
    }
    return written;
  }
};

// Sends one file's stretches. Blocks.
struct Sender {
  UpdatedFile& file;
  int original;
  bool is_stable;
  view::TierPath attempt;
  int base = file.fd();

  // A sending that fails or dies may have arrived in part. If the job then puts its old bytes back, they equal the
  // original's and would never be sent. So a stretch is saved first, with its offset and size, and the next sending
  // completes it.
  [[nodiscard]] long send(const Stretch& stretch) const {
    if (stretch.now == stretch.before) return 0;
    const std::array<int64_t, 2> head{stretch.offset, std::ssize(stretch.now)};
    const Fd saved{sys::open(AT_FDCWD, attempt.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
    // A full tier must not keep changes from the base.
    if (write_all(saved.get(), {reinterpret_cast<const char*>(head.data()), sizeof head}) == 0)
      write_all(saved.get(), stretch.now);
    return deliver(stretch);
  }

  // Empty if there is none, or it was never saved whole and so never begun.
  [[nodiscard]] Stretch read_attempt() const {
    const std::string saved = read_file(attempt.c_str()).value_or("");
    std::array<int64_t, 2> head{};
    if (saved.size() <= sizeof head) return {};
    std::memcpy(head.data(), saved.data(), sizeof head);
    return static_cast<int64_t>(saved.size() - sizeof head) == head[1] ? Stretch{head[0], saved.substr(sizeof head)}
                                                                       : Stretch{};
  }

  [[nodiscard]] long complete_attempt() const {
    Stretch stretch = read_attempt();
    if (stretch.now.empty()) return 0;
    if (const int error = read_at(original, stretch.offset, std::ssize(stretch.now), stretch.before)) return error;
    stretch.before.resize(stretch.now.size());
    return deliver(stretch);
  }

  // Since the run died, the job may have been run again. Its changes must not be mixed into that newer work.
  // Gives kPatchedFileIsGone if there are any to send and the base has a byte that the dead run did not put there.
  [[nodiscard]] long check_untouched(int local, int64_t size) const {
    sys::call(SYS_fadvise64, base, 0, 0, POSIX_FADV_DONTNEED);  // the client may still have the dead run's pages
    const Stretch tried = read_attempt();
    const long was = sys::seek(original, 0, SEEK_END);
    const long is = sys::seek(base, 0, SEEK_END);
    if (was < 0 || is < 0) return std::min(was, is);
    bool has_changes = size != was || !tried.now.empty();
    bool is_touched = is < std::min<int64_t>(was, size);
    std::string there;
    for (int64_t offset = 0; offset < std::max<int64_t>(is, size) && !(has_changes && is_touched); offset += kStep) {
      Stretch stretch{offset};
      if (const int error =
              std::min({read_at(local, offset, kStep, stretch.now), read_at(original, offset, kStep, stretch.before),
                        read_at(base, offset, kStep, there)}))
        return error;
      has_changes |= stretch.now != stretch.before;
      stretch.before.resize(there.size());
      const std::string_view sent = tried.offset == offset ? std::string_view{tried.now} : "";
      for (size_t at = 0; at < there.size() && !is_touched; ++at)
        is_touched = there[at] != stretch.before[at] && (at >= sent.size() || there[at] != sent[at]);
    }
    return !is_touched ? 0 : has_changes ? kPatchedFileIsGone : 0;
  }

  [[nodiscard]] long deliver(const Stretch& stretch) const {
    const long sent = is_stable ? stretch.write_pages(base) : stretch.write_bytes(base);
    const long synced = sent < 0 ? sent : file.sync();
    const long noted = synced < 0 ? synced : stretch.write_pages(original);
    if (noted >= 0) sys::unlink(AT_FDCWD, attempt.c_str());
    return noted < 0 ? noted : sent;
  }

  [[nodiscard]] long resize(int64_t size) const {
    const long was = sys::seek(original, 0, SEEK_END);
    const long is = is_stable || size > was ? sys::seek(base, 0, SEEK_END) : was;
    if (size == was && size == is) return 0;
    // Unless it is stable, another node may have made it longer still.
    const long resized = is_stable || size < was || is < size ? sys::call(SYS_ftruncate, base, size) : 0;
    const long synced = resized < 0 ? resized : file.sync();
    return synced < 0 ? synced : sys::call(SYS_ftruncate, original, size);
  }
};

}  // namespace

Task<StepResult> send_patches(Context& context, Directories& directories, Snapshot& snapshot) {
  view::Table& table = context.table;
  const int64_t size = snapshot.metadata.status.st_size;
  const bool is_stable = table.read([&] { return view::is_stable(table, table[snapshot.targets[0].entry.ref]); });
  view::TierPath path = view::original_of(table, snapshot.handle.serial);
  const Fd original{sys::open(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC)};
  if (!original) co_return StepResult{original.get(), "read the original of"};
  UpdatedFile file{context, directories, snapshot};
  StepResult step = co_await file.open(0);
  // Another node has removed or replaced it, so the changes belong to no file there.
  const uint64_t inode = read_entry(table, snapshot.targets[0].entry).value_or(Placed{}).entry.version.inode;
  if (step.result == -ENOENT || (!step.failed() && file.is_shared() && file.before().st_ino != inode)) {
    step = {kPatchedFileIsGone, "update"};
  }
  // The promise held only during the run.
  const Sender sender{file, original.get(), is_stable && !context.recovering, path << ".attempt"};
  if (!step.failed()) {
    const long completed = co_await context.loop.call("write", [&] {
      const long untouched = context.recovering ? sender.check_untouched(snapshot.source.get(), size) : 0;
      return untouched < 0 ? untouched : sender.complete_attempt();
    });
    step = {completed, "write"};
  }
  for (int64_t offset = 0; offset < size && !step.failed(); offset += kStep) {
    const long written = co_await context.loop.call("write", [&]() -> long {
      Stretch stretch{offset};
      if (const int error = stretch.read(snapshot.source.get(), original.get(), std::min(size - offset, kStep)))
        return error;
      return sender.send(stretch);
    });
    step = {written, "write"};
    context.loop.limiter().note_bytes(std::max(written, 0L), sys::now());
    table.header().report.bytes_patched += std::max(written, 0L);
    table.header().report.bytes_flushed += std::max(written, 0L);
  }
  if (!step.failed()) step.result = co_await context.loop.call("truncate", [&] { return sender.resize(size); });
  const auto nothing = [] {};
  step = co_await file.close(step, nothing);
  if (step.failed()) co_return step;
  Transaction tx{table};
  co_return file.record(tx) ? step : StepResult::superseded();
}

}  // namespace sea::mover
