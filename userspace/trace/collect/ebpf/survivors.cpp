#include "trace/collect/ebpf/survivors.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "support/files.h"
#include "support/processes.h"

namespace sea::trace::ebpf {
namespace {

// The number that comes `skipped` words after the last `mark` in a file, or 0.
int64_t number_in(const std::string& path, std::string_view mark, int skipped) {
  const std::string text = read_file(path).value_or("");
  const size_t at = mark.empty() ? 0 : text.rfind(mark);
  if (at == std::string::npos) return 0;
  std::istringstream words{text.substr(at + mark.size())};
  for (std::string word; skipped > 0; --skipped) words >> word;
  int64_t number = 0;
  words >> number;
  return number;
}

}  // namespace

void describe_survivor(Exit& exit) {
  constexpr int kWordsBeforeUserTime = 11;
  exit.time = sys::now();
  exit.status = 0;
  exit.status_is_unknown = true;
  // A /proc of another PID namespace has other processes under these ids.
  if (read_link("/proc/self") != std::to_string(getpid())) return;
  const std::string directory = proc_path(static_cast<pid_t>(exit.process));
  const Nanoseconds tick = kSecond / sysconf(_SC_CLK_TCK);
  exit.user_time = std::max(exit.user_time, tick * number_in(directory + "/stat", ")", kWordsBeforeUserTime));
  exit.system_time = std::max(exit.system_time, tick * number_in(directory + "/stat", ")", kWordsBeforeUserTime + 1));
  exit.peak_memory = std::max<uint64_t>(exit.peak_memory, 1024 * number_in(directory + "/status", "\nVmHWM:", 0));
  const std::string threads = directory + "/task/";
  for (const std::string& thread : list_directory(threads))
    exit.cpu_wait += number_in(threads + thread + "/schedstat", "", 1);
}

}  // namespace sea::trace::ebpf
