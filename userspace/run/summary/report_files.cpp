#include "run/summary/report_files.h"

#include <fstream>

#include "support/files.h"
#include "support/log.h"

namespace sea::run {

void write_stats(const std::string& path, const RunReport& report, const Ending& ending) {
  std::ofstream file{path};
  file << stats_json(report, ending);
  file.close();
  if (!file) log::warn(IoError{errno, "write --stats", path}.message());
}

// One write, so that the lines of runs that end together stay whole.
void add_to_site_log(const std::string& path, const RunReport& report, const Ending& ending) {
  const Fd file{
      sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666)};
  if (const int error = file ? write_all(file.get(), site_log_line(report, ending)) : file.get())
    log::warn(IoError{-error, "add to the site's log", path}.message() +
              "; tell the administrator. The job is not affected");
}

}  // namespace sea::run
