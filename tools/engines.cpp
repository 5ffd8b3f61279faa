// sea-engines: what io_uring can save on a small file, with nothing of Sea around it.
//
//   sea-engines threads|io_uring DIRECTORY FILES
//
// Creates, writes, syncs, closes and renames that many files of 8 KiB, 64 at a time, and prints the processor time that
// each took, in microseconds. io_uring gets all that it offers: one linked chain for each file, direct descriptors, a
// registered buffer and batched submission. Neither sets the file's times, for which io_uring has no opcode.
#include <fcntl.h>
#include <liburing.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr unsigned kUnderWay = 64;
constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL;

struct File {
  std::string temporary;
  std::string name;
};

std::array<char, 8 << 10> contents;

long checked(long result, const char* action, int error) {
  if (result >= 0) return result;
  std::fprintf(stderr, "sea-engines: cannot %s: %s\n", action, std::strerror(error));
  _exit(1);
}
long in_libc(long result, const char* action) { return checked(result, action, errno); }
long in_ring(int result, const char* action) { return checked(result, action, -result); }

void send_with_threads(const std::vector<File>& files) {
  std::atomic<size_t> next{0};
  std::vector<std::jthread> threads(kUnderWay);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      for (size_t index = 0; (index = next++) < files.size();) {
        const auto fd = static_cast<int>(in_libc(open(files[index].temporary.c_str(), kNewFile, 0644), "create"));
        in_libc(pwrite(fd, contents.data(), contents.size(), 0), "write");
        in_libc(fsync(fd), "sync");
        in_libc(close(fd), "close");
        in_libc(rename(files[index].temporary.c_str(), files[index].name.c_str()), "rename");
      }
    }};
  }
}

void queue_chain(io_uring& ring, const File& file, unsigned slot) {
  std::array<io_uring_sqe*, 5> steps{};
  for (io_uring_sqe*& step : steps) step = io_uring_get_sqe(&ring);
  io_uring_prep_openat_direct(steps[0], AT_FDCWD, file.temporary.c_str(), kNewFile, 0644, slot);
  io_uring_prep_write_fixed(steps[1], static_cast<int>(slot), contents.data(), contents.size(), 0, 0);
  io_uring_prep_fsync(steps[2], static_cast<int>(slot), 0);
  io_uring_prep_close_direct(steps[3], slot);
  io_uring_prep_renameat(steps[4], AT_FDCWD, file.temporary.c_str(), AT_FDCWD, file.name.c_str(), 0);
  for (io_uring_sqe* step : steps) {
    step->user_data = slot;
    if (step != steps[4]) step->flags |= IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
    if (step == steps[1] || step == steps[2]) step->flags |= IOSQE_FIXED_FILE;
  }
}

void send_with_ring(const std::vector<File>& files) {
  io_uring ring{};
  in_ring(io_uring_queue_init(8 * kUnderWay, &ring, 0), "make a ring");
  std::array<unsigned, 2> workers{2 * kUnderWay, 2 * kUnderWay};
  const iovec buffer{contents.data(), contents.size()};
  const std::vector<int> slots(kUnderWay, -1);
  in_ring(io_uring_register_iowq_max_workers(&ring, workers.data()), "allow more workers");
  in_ring(io_uring_register_files(&ring, slots.data(), kUnderWay), "register descriptors");
  in_ring(io_uring_register_buffers(&ring, &buffer, 1), "register a buffer");
  unsigned next = 0;
  for (; next < kUnderWay && next < files.size(); ++next) queue_chain(ring, files[next], next);
  for (size_t done = 0; done < files.size();) {
    in_ring(io_uring_submit_and_wait(&ring, 1), "submit");
    for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring, &completion) == 0; ++done) {
      in_ring(completion->res, "send a file");
      if (next < files.size()) queue_chain(ring, files[next++], static_cast<unsigned>(completion->user_data));
      io_uring_cqe_seen(&ring, completion);
    }
  }
  io_uring_queue_exit(&ring);
}

}  // namespace

int main(int count, char** words) {
  const std::string engine = count == 4 ? words[1] : "";
  std::vector<File> files(count == 4 ? std::strtoul(words[3], nullptr, 10) : 0);
  if ((engine != "threads" && engine != "io_uring") || files.empty())
    return std::fputs("usage: sea-engines threads|io_uring DIRECTORY FILES\n", stderr), 2;
  in_libc(chdir(words[2]), "enter the directory");
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string directory = std::to_string(index % kUnderWay);
    if (index < kUnderWay) in_libc(mkdir(directory.c_str(), 0755), "make a directory");
    files[index] = {directory + "/." + std::to_string(index), directory + '/' + std::to_string(index)};
  }
  const std::clock_t start = std::clock();
  engine == "threads" ? send_with_threads(files) : send_with_ring(files);
  std::printf("%.1f\n",
              1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / static_cast<double>(files.size()));
}
