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

// Whole pages, for a file that nobody else changes. Gives the bytes written, or an error.
long write_changed_pages(int fd, int64_t offset, std::string_view now, std::string_view before) {
  long written = 0;
  const auto differs = [&](size_t at) { return at < now.size() && now.substr(at, kPage) != before.substr(at, kPage); };
  for (size_t at = 0; at < now.size(); at += kPage) {
    const size_t start = at;
    while (differs(at)) at += kPage;
    const std::string_view bytes = now.substr(start, at - start);
    if (const long error = bytes.empty() ? 0 : write_at(fd, bytes, offset + static_cast<int64_t>(start))) return error;
    written += std::ssize(bytes);
  }
  return written;
}

// The start of the first step, from this one on, in which any of these files is more than a hole.
int64_t skip_holes(int64_t offset, std::initializer_list<int> files) {
  int64_t data = INT64_MAX;
  for (const int fd : files) {
    const long found = sys::seek(fd, offset, SEEK_DATA);
    if (found != -ENXIO) data = std::min<int64_t>(data, std::max<int64_t>(found, offset));
  }
  return data / kStep * kStep;
}

// A part of the file: as it is, as the original has it, and as it was last sent. Beyond their ends these are zeros.
struct Stretch {
  int64_t offset;
  std::string now;
  std::string noted;
  std::string before;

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
//
// The original grows with the file for as long as the tier has room. A full tier must not keep changes from the base,
// so the original may end early. Beyond its end the base is then asked what was sent, unless another node has changed
// it.
struct Sender {
  UpdatedFile& file;
  int original;
  bool is_stable;
  int64_t sent_size;  // the base's, or 0 if it holds more than this run has sent
  view::TierPath attempt;
  int base = file.fd();
  bool is_original_cut = false;

  [[nodiscard]] long prepare_to_ask_base() {
    if (sys::seek(original, 0, SEEK_END) >= sent_size) return 0;
    const long error = file.drop_cached_pages();
    sent_size = sys::seek(base, 0, SEEK_END);
    return std::min<long>({error, sent_size, 0});
  }

  // Fills in the rest of a stretch that has `now`.
  [[nodiscard]] int recall(Stretch& stretch) const {
    if (const int error = read_at(original, stretch.offset, std::ssize(stretch.now), stretch.noted)) return error;
    const int64_t known = stretch.offset + std::ssize(stretch.noted);
    const int64_t unknown = std::min(stretch.offset + std::ssize(stretch.now), sent_size) - known;
    std::string rest;
    if (const int error = unknown > 0 ? read_at(base, known, unknown, rest) : 0) return error;
    stretch.before = stretch.noted + rest;
    stretch.noted.resize(stretch.now.size());
    stretch.before.resize(stretch.now.size());
    return 0;
  }

  [[nodiscard]] int64_t next_step(int local, int64_t offset) const {
    const long known = sys::seek(original, 0, SEEK_END);
    const int64_t first_unknown = known < sent_size && offset < sent_size ? known / kStep * kStep : INT64_MAX;
    return std::min(skip_holes(offset, {local, original}), std::max(first_unknown, offset));
  }

  // A sending that fails or dies may have arrived in part. If the job then puts its old bytes back, they equal the
  // original's and would never be sent. So a stretch is saved first, with its offset and size, and the next sending
  // completes it.
  [[nodiscard]] long send(const Stretch& stretch) {
    if (stretch.now == stretch.before) return note(stretch);
    const std::array<int64_t, 2> head{stretch.offset, std::ssize(stretch.now)};
    const Fd saved{sys::open(AT_FDCWD, attempt.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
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

  [[nodiscard]] long complete_attempt() {
    Stretch stretch = read_attempt();
    if (stretch.now.empty()) return 0;
    // A gap in the original would stand for zeros.
    is_original_cut = sys::seek(original, 0, SEEK_END) < std::min(stretch.offset, sent_size);
    const int error = recall(stretch);
    return error != 0 ? error : deliver(stretch);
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
    for (int64_t offset = 0; offset < std::max<int64_t>(is, size) && !(has_changes && is_touched);
         offset = skip_holes(offset + kStep, {local, original, base})) {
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

  [[nodiscard]] long deliver(const Stretch& stretch) {
    const long sent =
        is_stable ? write_changed_pages(base, stretch.offset, stretch.now, stretch.before) : stretch.write_bytes(base);
    const long synced = sent < 0 ? sent : file.sync();
    const long noted = synced < 0 ? synced : note(stretch);
    if (noted >= 0) sys::unlink(AT_FDCWD, attempt.c_str());
    return noted < 0 ? noted : sent;
  }

  [[nodiscard]] long note(const Stretch& stretch) {
    if (is_original_cut) return 0;
    const long written = write_changed_pages(original, stretch.offset, stretch.now, stretch.noted);
    if (written != -ENOSPC && written != -EDQUOT) return std::min(written, 0L);
    is_original_cut = true;
    return sys::call(SYS_ftruncate, original, sys::seek(original, 0, SEEK_CUR));
  }

  [[nodiscard]] long resize(int64_t size) const {
    const long was = std::max<int64_t>(sys::seek(original, 0, SEEK_END), sent_size);
    const long is = is_stable || size > was ? sys::seek(base, 0, SEEK_END) : was;
    // Unless it is stable, another node may have made it longer still.
    const long resized =
        size != is && (is_stable || size < was || is < size) ? sys::call(SYS_ftruncate, base, size) : 0;
    const long synced = resized < 0 || (size == was && size == is) ? resized : file.sync();
    return synced < 0 || is_original_cut ? synced : sys::call(SYS_ftruncate, original, size);
  }
};

}  // namespace

Task<StepResult> send_patches(Context& context, Directories& directories, Snapshot& snapshot) {
  view::Table& table = context.table;
  const int64_t size = snapshot.metadata.status.st_size;
  const bool is_stable = table.read([&] { return view::is_stable(table, table[snapshot.targets[0].entry.ref]); });
  view::TierPath path = view::find_original(table, snapshot.handle.serial);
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
  const bool is_still_stable = is_stable && !context.recovering;
  const view::Update update = table.read([&] { return table[table[snapshot.handle.ref].update]; });
  const bool is_alone = is_still_stable || (!context.recovering && !file.is_shared() && !update.is_shared);
  // Nothing then tells the job's changes from another node's.
  if (!step.failed() && update.is_original_cut && !is_alone) step = {kPatchedFileIsGone, "update"};
  Sender sender{file, original.get(), is_still_stable, is_alone ? file.before().st_size : 0, path << ".attempt"};
  if (!step.failed()) {
    const long completed = co_await context.loop.call("write", [&] {
      const long error =
          context.recovering ? sender.check_untouched(snapshot.source.get(), size) : sender.prepare_to_ask_base();
      return error < 0 ? error : sender.complete_attempt();
    });
    step = {completed, "write"};
  }
  for (int64_t offset = 0; offset < size && !step.failed();
       offset = sender.next_step(snapshot.source.get(), offset + kStep)) {
    const long written = co_await context.loop.call("write", [&]() -> long {
      Stretch stretch{offset};
      int error = read_at(snapshot.source.get(), offset, std::min(size - offset, kStep), stretch.now);
      if (error == 0) error = sender.recall(stretch);
      return error != 0 ? error : sender.send(stretch);
    });
    step = {written, "write"};
    context.loop.limiter().note_bytes(std::max(written, 0L), sys::now());
    table.header().report.bytes_patched += std::max(written, 0L);
    table.header().report.bytes_flushed += std::max(written, 0L);
  }
  if (!step.failed()) step.result = co_await context.loop.call("truncate", [&] { return sender.resize(size); });
  if (Transaction tx{table}; table.alive(snapshot.handle) && tx[snapshot.handle.ref].update)
    tx.edit(tx[snapshot.handle.ref].update).is_original_cut =
        sender.is_original_cut || (update.is_original_cut && step.failed());
  const auto nothing = [] {};
  step = co_await file.close(step, nothing);
  if (step.failed()) co_return step;
  Transaction tx{table};
  co_return file.record(tx) ? step : StepResult::superseded();
}

}  // namespace sea::mover
