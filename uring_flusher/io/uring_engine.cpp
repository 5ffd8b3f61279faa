#include <liburing.h>
#include <sys/eventfd.h>

#include <array>

#include "uring_flusher/io/engine.h"

namespace sea::mover {
namespace {

constexpr unsigned kRingEntries = 256;
// The kernel's default is four for each core, which suits a disk and not a network.
constexpr unsigned kKernelWorkers = 128;

// The ring moves data. It would hand each operation on a name to a kernel worker, waking one every time, whereas the
// threads take quick ones in a row. It also reports a close before the kernel lets go of the file and its locks.
bool is_for_ring(const Operation& operation) {
  return operation.kind == Operation::Kind::read || operation.kind == Operation::Kind::write ||
         operation.kind == Operation::Kind::sync;
}

void prepare(io_uring_sqe* entry, Operation& operation) {
  const int fd = operation.at.dir;
  if (operation.kind == Operation::Kind::read) {
    io_uring_prep_read(entry, fd, operation.buffer, operation.size, operation.offset);
  } else if (operation.kind == Operation::Kind::write) {
    io_uring_prep_write(entry, fd, operation.buffer, operation.size, operation.offset);
  } else {
    io_uring_prep_fsync(entry, fd, 0);
  }
  // Otherwise the kernel tries first on our thread, and a network file system may block it.
  if (operation.kind != Operation::Kind::read || !operation.is_local) io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
  io_uring_sqe_set_data(entry, &operation);
}

class UringEngine final : public Engine {
 public:
  ~UringEngine() override {
    if (open_) io_uring_queue_exit(&ring_);
  }

  int open() {
    if (const int error = io_uring_queue_init(kRingEntries, &ring_, 0)) return error;
    open_ = true;
    // The first came with the opcodes for reading and writing, in Linux 5.6.
    if ((ring_.features & IORING_FEAT_RW_CUR_POS) == 0 || (ring_.features & IORING_FEAT_NODROP) == 0) return -ENOSYS;
    std::array<unsigned, 2> workers{kKernelWorkers, kKernelWorkers};
    io_uring_register_iowq_max_workers(&ring_, workers.data());  // a kernel that cannot is only slower
    if (const int error = io_uring_register_eventfd(&ring_, notifier())) return error;
    // A sandbox may allow a ring to be made and still refuse its use.
    io_uring_prep_nop(io_uring_get_sqe(&ring_));
    io_uring_cqe* completion = nullptr;
    if (const int result = io_uring_submit(&ring_); result < 0) return result;
    if (const int error = io_uring_wait_cqe(&ring_, &completion)) return error;
    io_uring_cqe_seen(&ring_, completion);
    return 0;
  }

  [[nodiscard]] std::string_view name() const override { return "io_uring"; }
  [[nodiscard]] int notifier() const override { return threads_->notifier(); }

  void submit(Operation& operation) override {
    if (io_uring_sq_space_left(&ring_) == 0) io_uring_submit(&ring_);
    io_uring_sqe* entry = is_for_ring(operation) ? io_uring_get_sqe(&ring_) : nullptr;
    if (entry == nullptr) return threads_->submit(operation);
    prepare(entry, operation);
  }

  void collect(std::vector<Operation*>& finished) override {
    if (io_uring_sq_ready(&ring_) > 0) io_uring_submit(&ring_);
    for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring_, &completion) == 0;) {
      auto& operation = *static_cast<Operation*>(io_uring_cqe_get_data(completion));
      operation.result = completion->res;
      io_uring_cqe_seen(&ring_, completion);
      // The kernel could not start a worker for it, which says nothing about the file.
      const bool not_done = operation.result == -EAGAIN || operation.result == -ECANCELED;
      not_done ? threads_->submit(operation) : finished.push_back(&operation);
    }
    threads_->collect(finished);
    // What the kernel had no memory to take must be offered again.
    if (io_uring_sq_ready(&ring_) > 0) eventfd_write(notifier(), 1);
  }

 private:
  std::unique_ptr<Engine> threads_ = make_thread_engine();
  io_uring ring_{};
  bool open_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_uring_engine(int& error) {
  auto engine = std::make_unique<UringEngine>();
  error = -engine->open();
  if (error != 0) return nullptr;
  return engine;
}

}  // namespace sea::mover
