// One process of the job. What it writes says which inputs went into it: each input has a capital letter, and a file
// that is made from others ends with all of their letters.
#pragma once

#include "call.h"
#include "scenario.h"

namespace sea::simulation {

class Job {
 public:
  Job(const Scenario& scenario, Random& random, std::string home, Caller caller)
      : scenario_{scenario}, random_{random}, home_{std::move(home)}, call_{std::move(caller)} {}

  void run();

 private:
  void act(Deed deed);
  std::string any_file();
  std::string any_directory();
  std::string fresh_text();
  Answer read(const std::string& path);
  bool write(const std::string& path, int flags, const std::string& letters = "");
  bool derive(const std::string& from, const std::string& to, int flags);
  void hold_open();

  const Scenario& scenario_;
  Random& random_;
  std::string home_;
  Caller call_;
  std::vector<std::string> recent_;  // names that probably exist
  Call held_{Call::close};
};

}  // namespace sea::simulation
