#include "uring_flusher/flush/appending.h"

#include "support/files.h"
#include "uring_flusher/flush/updated_file.h"
#include "uring_flusher/io/copier.h"
#include "view/resolve/fresh_status.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr int64_t kLargestAppend = 4 << 20;
constexpr int64_t kWorthFreeing = 8 << 20;

// A size at which no write is half done. A local file system holds a lock throughout a write, and either a search for a
// hole or a read waits for that.
int64_t end_of_whole_writes(int fd, int64_t from) {
  constexpr int kMostTries = 16;
  int64_t size = sys::seek(fd, 0, SEEK_END);
  for (int tries = 0; size > from && tries < kMostTries; ++tries) {
    char byte = 0;
    sys::call(SYS_pread64, fd, &byte, 1, size - 1);
    const int64_t hole = sys::seek(fd, size - 1, SEEK_HOLE);
    if (hole <= size) break;
    size = hole;
  }
  return size;
}

// Blocks, like the next. How much of a sending that never ended the base's file has, or an error.
int64_t find_arrived(int local, UpdatedFile& file, const view::Update& update) {
  constexpr int64_t kSample = 64 << 10;
  const int base = file.fd();
  if (const long error = file.drop_cached_pages()) return error;
  std::string sample;
  std::string there;
  if (const int error = read_at(local, update.sent, std::min(update.sending - update.sent, kSample), sample))
    return error;
  int64_t start = update.base_size;
  for (int64_t at = update.base_size;; at += kLargestAppend) {
    if (const int error = read_at(base, at, kLargestAppend + kSample, there)) return error;
    if (const size_t found = there.find(sample); found != std::string::npos) {
      start = at + static_cast<int64_t>(found);
      break;
    }
    // Less than the sample counts only at the very end, since other jobs' lines often start as this one's do.
    if (std::ssize(there) <= kLargestAppend)
      return at == update.base_size && sample.starts_with(there) ? std::ssize(there) : 0;
  }
  for (int64_t done = 0;; done += kLargestAppend) {
    const int64_t size = std::min(update.sending - update.sent - done, kLargestAppend);
    if (const int error =
            std::min(read_at(local, update.sent + done, size, sample), read_at(base, start + done, size, there)))
      return error;
    const int64_t same = std::ranges::mismatch(sample, there).in1 - sample.begin();
    if (same < kLargestAppend) return done + same;
  }
}

// Other processes may be appending too, so a piece that must be cut ends with a line.
long append_piece(int local, int base, int64_t from, int64_t end) {
  std::string bytes;
  if (const int error = read_at(local, from, std::min(end - from, kLargestAppend), bytes)) return error;
  if (const size_t line_end = bytes.rfind('\n'); from + std::ssize(bytes) < end && line_end != std::string::npos)
    bytes.resize(line_end + 1);
  const int error = bytes.empty() ? -EIO : write_all(base, bytes);
  return error != 0 ? error : std::ssize(bytes);
}

// What a failure leaves could be half a line, or zeros. It is taken back unless another process has appended since.
bool take_back(int local, int base, const view::Update& update) {
  struct stat now {};
  if (view::stat_afresh({base, ""}, now) != 0) return false;
  const int64_t added = now.st_size - update.base_size;
  if (added < 0 || added > update.sending - update.sent) return false;
  const Fd readable{sys::open(AT_FDCWD, descriptor_path(base).c_str(), O_RDONLY | O_CLOEXEC)};
  std::string ours;
  std::string there;
  for (int64_t done = 0; done < added; done += kLargestAppend) {
    const int64_t size = std::min(added - done, kLargestAppend);
    if (read_at(local, update.sent + done, size, ours) != 0 ||
        read_at(readable.get(), update.base_size + done, size, there) != 0 ||
        !std::ranges::equal(ours, there, [](char sent, char found) { return found == sent || found == '\0'; }))
      return false;
  }
  return added == 0 || sys::call(SYS_ftruncate, base, update.base_size) == 0;
}

// Nothing reads what the base has got, so a file that the job appends to for days need not fill its tier.
void free_sent_part(view::Table& table, const Snapshot& snapshot, int64_t sent) {
  if (snapshot.metadata.status.st_blocks * 512 < kWorthFreeing || !snapshot.has_writer) return;
  const Fd file{sys::open(AT_FDCWD, descriptor_path(snapshot.source.get()).c_str(), O_WRONLY | O_CLOEXEC)};
  struct stat status {};
  if (sys::call(SYS_fallocate, file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sent / 4096 * 4096) != 0 ||
      sys::fstat(file.get(), status) != 0)
    return;
  if (Transaction tx{table}; table.alive(snapshot.handle)) view::charge(tx, snapshot.handle.ref, status);
}

}  // namespace

Task<StepResult> send_appends(Context& context, Directories& directories, Snapshot& snapshot) {
  view::Table& table = context.table;
  const int source = snapshot.source.get();
  view::Update update = table.read([&] { return table[table[snapshot.handle.ref].update]; });
  // An edit of the file's record brings its progress into the journal.
  const auto save = [&](Transaction& tx) {
    if (!table.alive(snapshot.handle) || !tx[snapshot.handle.ref].update) return;
    view::Update& stored = tx.edit(tx.edit(snapshot.handle.ref).update);
    stored = {update.sent, update.sending, update.base_size, stored.is_shared};
  };
  int64_t end = 0;
  co_await context.loop.call_locally("measure", [&] { return end = end_of_whole_writes(source, update.sent), 0; });
  if (end <= update.sent && snapshot.all_flushed) co_return StepResult{};

  UpdatedFile file{context, directories, snapshot};
  StepResult step = co_await file.open(O_APPEND);
  int64_t base_size = file.before().st_size;
  if (!step.failed() && update.sending != 0) {
    const long arrived = co_await context.loop.call("compare", [&] {
      const int64_t found = find_arrived(source, file, update);
      base_size = sys::seek(file.fd(), 0, SEEK_END);  // the client may have counted bytes that it has now dropped
      return base_size < 0 ? base_size : found;
    });
    step = {arrived, "read"};
    update.sent += std::max(arrived, 0L);
  }
  const bool has_begun = !step.failed();
  if (has_begun) {
    update = {update.sent, end > update.sent ? end : 0, base_size};
    Transaction tx{table};
    save(tx);
  }
  for (int64_t at = update.sent; at < end && !step.failed(); at += step.result) {
    const long appended =
        co_await context.loop.call("append", [&] { return append_piece(source, file.fd(), at, end); });
    step = {appended, "append to"};
    context.loop.limiter().note_bytes(std::max(step.result, 0L), sys::now());
  }
  bool is_undone = false;
  const auto undo = [&] { is_undone = has_begun && take_back(source, file.fd(), update); };
  step = co_await file.close(step, undo);
  {
    Transaction tx{table};
    const int64_t appended = step.failed() ? 0 : std::max<int64_t>(end - update.sent, 0);
    update.sent += appended;
    table.header().report.bytes_appended += appended;
    table.header().report.bytes_flushed += appended;
    if (!step.failed() || is_undone) update.sending = 0;
    if (has_begun) save(tx);
    if (!step.failed() && !file.record(tx)) step = StepResult::superseded();
  }
  if (!step.failed()) free_sent_part(table, snapshot, update.sent);
  co_return step;
}

}  // namespace sea::mover
