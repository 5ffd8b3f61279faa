// A subcommand and its options. Only command.cpp includes CLI11, which is slow to compile.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "launch/settings.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace sea::cli {

using Words = std::vector<std::string>;

class Command {
 public:
  // The program itself.
  explicit Command(const std::string& description);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  // Hidden if it has no description.
  Command& subcommand(const std::string& name, const std::string& description);

  // Each gives the place where the value will be.
  const bool& flag(const char* name, const char* help);
  const std::string& value(const char* name, const char* value_name, const char* help);
  const Words& repeated(const char* name, const char* value_name, const char* help);
  // An option that gives the setting of this name: see launch/settings.h.
  void setting(const char* name, const char* value_name, const char* help);
  // ... or that gives it a fixed value.
  void setting_flag(const char* option, const char* name, const char* value, const char* help);
  // Has the settings files read first, as those two do. A command that saves files must go on if they are broken.
  enum class Files : uint8_t { unread, needed, if_sound };
  void reads_settings(Files files = Files::needed) { files_ = files; }
  // The words that are not options. `usage` is how they are shown, as in "[PATH...]".
  const Words& operands(const std::string& usage);
  // The same for a job, whose first word ends Sea's options.
  const Words& job(const std::string& usage = "-- COMMAND...");
  // For a subcommand with operands that also takes a job, which must then follow "--".
  const Words& job_after_operands();
  // Its own failures then exit with 125, to stand apart from the job's.
  void starts_job() { starts_job_ = true; }
  void footer(const std::string& text);
  // Returns the exit status, and may throw Refusal.
  void does(std::function<int()> action) { action_ = std::move(action); }

  // Runs the subcommand that the arguments name. Logs any error, and returns the exit status.
  int run(Words arguments);

 private:
  struct Nested {};
  Command(Nested, CLI::App& app);
  Command& chosen_by(const Words& arguments, size_t& words);
  Words take_operands(Words& arguments, size_t first);
  void put_settings_in_force() const;
  int parse_and_run(Command& chosen, Words arguments, size_t words);

  std::unique_ptr<CLI::App> own_app_;
  CLI::App* app_;
  std::vector<std::unique_ptr<Command>> subcommands_;
  std::list<bool> flags_;
  std::list<std::string> values_;
  std::list<Words> lists_;
  Words operands_;
  Words job_;
  bool takes_operands_ = false;
  bool takes_job_ = false;
  bool starts_job_ = false;
  Files files_ = Files::unread;
  std::vector<std::pair<std::string, Setting>> given_;
  std::function<int()> action_;
};

}  // namespace sea::cli
