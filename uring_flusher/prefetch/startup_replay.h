// Notes the software that the job reads, and fetches what an earlier run of it read.
#pragma once

#include <map>
#include <set>

#include "uring_flusher/prefetch/import_follower.h"
#include "uring_flusher/prefetch/rechecker.h"
#include "uring_flusher/prefetch/startup.h"

namespace sea::mover {

class StartupReplay {
 public:
  StartupReplay(Context& context, Fetcher& fetcher, Rechecker& rechecker, ImportFollower& imports)
      : context_{context},
        fetcher_{fetcher},
        rechecker_{rechecker},
        imports_{imports},
        scanner_{context},
        finding_{context.loop} {}

  // Whether this file is a part of the job's software, and not of its data.
  [[nodiscard]] bool is_software(const std::string& path) const;
  void note(StartupStep step);
  // The job has opened a file of its software for the first time.
  void note_read(Handle<Entry> entry);
  [[nodiscard]] Startup noted() const;

  Task<> replay(Startup earlier);

 private:
  Task<Handle<Entry>> find(std::string path);
  Task<Handle<Entry>> find_in(Handle<Entry> directory, std::string name);
  Task<> replay_file(const StartupStep& step);

  Context& context_;
  Fetcher& fetcher_;
  Rechecker& rechecker_;
  ImportFollower& imports_;
  DirectoryScanner scanner_;
  KeyedSemaphore finding_;
  Startup noted_;
  std::map<std::string, Handle<Entry>> libraries_;
  Startup earlier_;  // the fetcher refers to its ranges
  std::set<StartupStep> seen_;
  std::vector<std::string> trees_;
  std::set<std::string, std::less<>> to_list_;
  std::map<std::string, Handle<Entry>> directories_;
};

}  // namespace sea::mover
