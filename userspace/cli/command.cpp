#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstring>

#include "cli/settings_files.h"
#include "launch/exit_status.h"
#include "policies/rules/parse_error.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::cli {
namespace {

// CLI11 never sees a subcommand's operands, so its own usage line would leave them out.
class UsageWithOperands : public CLI::Formatter {
 public:
  explicit UsageWithOperands(std::string operands) : operands_{std::move(operands)} {}
  std::string make_usage(const CLI::App* /*command*/, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] " + operands_ + '\n';
  }

 private:
  std::string operands_;
};

std::string lack_of_value(const std::string& value) { return value.empty() ? "needs a value" : ""; }

}  // namespace

Command::Command(const std::string& description)
    : own_app_{std::make_unique<CLI::App>(description, "sea")}, app_{own_app_.get()} {
  app_->set_version_flag("--version", "sea " SEA_VERSION);
}

Command::Command(Nested, CLI::App& app) : app_{&app} {}

Command::~Command() = default;

Command& Command::subcommand(const std::string& name, const std::string& description) {
  CLI::App* app = app_->require_subcommand(0, 1)->add_subcommand(name, description);
  if (description.empty()) app->group("");
  return *subcommands_.emplace_back(new Command{Nested{}, *app});
}

const bool& Command::flag(const char* name, const char* help) {
  app_->add_flag(name, flags_.emplace_back(), help);
  return flags_.back();
}

const std::string& Command::value(const char* name, const char* value_name, const char* help) {
  app_->add_option(name, values_.emplace_back(), help)->type_name(value_name)->check(lack_of_value);
  return values_.back();
}

// One value for each use, taken as it is: CLI11 would otherwise read "[a,b]" as a list.
const Words& Command::repeated(const char* name, const char* value_name, const char* help) {
  Words& values = lists_.emplace_back();
  const auto store = [&values](const CLI::results_t& given) { return values = given, true; };
  app_->add_option(name, store, help)->type_name(value_name)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  return values;
}

void Command::setting(const char* name, const char* value_name, const char* help) {
  const std::string option = std::string{"--"} + name;
  const auto store = [=, this](const CLI::results_t& values) {
    return given_.emplace_back(name, Setting{values, Setting::option, option}), true;
  };
  CLI::Option* added = app_->add_option(option, store, help)->type_name(value_name);
  setting_key(name).kind == SettingKey::list ? added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
                                             : added->check(lack_of_value);
  reads_settings();
}

void Command::setting_flag(const char* option, const char* name, const char* value, const char* help) {
  const std::string origin = std::strstr(option, "--");
  app_->add_flag_callback(
      option,
      [=, this] {
        given_.emplace_back(name, Setting{{value}, Setting::option, origin});
      },
      help);
  reads_settings();
}

void Command::put_settings_in_force() const {
  try {
    if (files_ != Files::unread) read_settings_files();
  } catch (const Refusal& refusal) {
    if (files_ == Files::needed) throw;
    log::warn(refusal.what());
  }
  for (const auto& [name, given] : given_) give_setting(name, given);
}

const Words& Command::operands(const std::string& usage) {
  app_->formatter(std::make_shared<UsageWithOperands>(usage));
  takes_operands_ = true;
  return operands_;
}

const Words& Command::job(const std::string& usage) {
  app_->formatter(std::make_shared<UsageWithOperands>(usage));
  return job_after_operands();
}

const Words& Command::job_after_operands() {
  takes_job_ = true;
  return job_;
}

void Command::footer(const std::string& text) { app_->footer(text); }

Command& Command::chosen_by(const Words& arguments, size_t& words) {
  if (subcommands_.empty() || words == arguments.size() || arguments[words].starts_with('-')) return *this;
  std::vector<std::string_view> listed;
  for (const auto& command : subcommands_) {
    if (command->app_->get_name() == arguments[words]) return command->chosen_by(arguments, ++words);
    if (!command->app_->get_group().empty()) listed.emplace_back(command->app_->get_name());
  }
  throw Refusal{"unknown subcommand " + policy::in_quotes(arguments[words]) + "; " +
                policy::suggestion(arguments[words], listed)};
}

// Leaves the options. The rest is the user's alone, so CLI11 never sees it. Returns what follows them, or "--".
Words Command::take_operands(Words& arguments, size_t first) {
  Words options{arguments.begin(), arguments.begin() + static_cast<ptrdiff_t>(first)};
  size_t at = first;
  for (; at < arguments.size() && arguments[at] != "--"; ++at) {
    const std::string& word = arguments[at];
    if (!word.starts_with('-') || word == "-") {
      if (takes_job_ && !takes_operands_) break;
      (takes_operands_ ? operands_ : options).push_back(word);
      continue;
    }
    options.push_back(word);
    const CLI::Option* option = app_->get_option_no_throw(word);
    const bool takes_value = option != nullptr && option->get_items_expected_max() > 0;
    if (takes_value && at + 1 < arguments.size() && arguments[at + 1] != "--") options.push_back(arguments[++at]);
  }
  if (at < arguments.size() && arguments[at] == "--") ++at;
  Words rest{arguments.begin() + static_cast<ptrdiff_t>(at), arguments.end()};
  arguments = std::move(options);
  return rest;
}

int Command::parse_and_run(Command& chosen, Words arguments, size_t words) {
  const Words rest = chosen.take_operands(arguments, words);
  std::string name = "sea";
  for (size_t index = 0; index < words; ++index) name += " " + arguments[index];
  try {
    app_->parse(Words{arguments.rbegin(), arguments.rend()});
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    throw Refusal{printable(error.what()) + "; see `" + name + " --help`"};
  }
  if (!rest.empty() && !chosen.takes_job_ && !chosen.takes_operands_)
    throw Refusal{"`" + name + "` takes no command; write: sea run -- " + shell_word(rest[0])};
  Words& receiver = chosen.takes_job_ ? chosen.job_ : chosen.operands_;
  receiver.insert(receiver.end(), rest.begin(), rest.end());
  chosen.put_settings_in_force();
  if (chosen.action_) return chosen.action_();
  std::fputs(app_->help().c_str(), stderr);
  return kUsage;
}

int Command::run(Words arguments) {
  int failure = kUsage;
  try {
    size_t words = 0;
    Command& chosen = chosen_by(arguments, words);
    if (chosen.starts_job_) failure = kCannotStart;
    return parse_and_run(chosen, std::move(arguments), words);
  } catch (const std::exception& error) {
    log::error(error.what());
    return failure;
  }
}

}  // namespace sea::cli
