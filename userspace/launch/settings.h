// Sea's settings. Each can come from a file, a variable or an option, and the later of these wins.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace sea {

struct SettingKey {
  enum Kind : uint8_t { text, list, flag };
  std::string_view name;  // in a file, and after "--" if `sea run` has such an option
  Kind kind;
  const char* variable;
  std::string_view by_default;  // as `sea config` says it
  std::string_view choices;     // separated by bars; empty if any text may do
};

inline constexpr auto kSettingKeys = std::to_array<SettingKey>({
    {"dir", SettingKey::list, "SEA_DIR", "the working directory"},
    {"tier", SettingKey::list, "SEA_TIER", "found and sized"},
    {"stable", SettingKey::list, "SEA_STABLE", "none"},
    {"cache", SettingKey::text, "SEA_CACHE", "none"},
    {"mount", SettingKey::text, "SEA_MOUNT", "none"},
    {"policy", SettingKey::text, "SEA_POLICY", "what the history learned"},
    {"stats", SettingKey::text, "SEA_STATS", "none"},
    {"trace", SettingKey::text, "SEA_TRACE_FILE", "none"},  // a traced job finds its collector by SEA_TRACE
    {"trace-backend", SettingKey::text, "SEA_TRACE_BACKEND", "auto", "auto|ebpf|preload"},
    {"history", SettingKey::flag, "SEA_HISTORY", "on"},
    {"keep-scripts", SettingKey::flag, "SEA_KEEP_SCRIPTS", "off"},
    {"time-limit", SettingKey::text, "SEA_TIME_LIMIT", "what the scheduler says"},
    {"quiet", SettingKey::flag, "SEA_QUIET", "off"},
    {"verbose", SettingKey::flag, "SEA_VERBOSE", "off"},
    {"log", SettingKey::text, "SEA_LOG", "info"},
    {"engine", SettingKey::text, "SEA_ENGINE", "auto", "auto|io_uring|threads"},
    {"interface", SettingKey::text, "SEA_INTERFACE", "found"},
    {"nodes", SettingKey::text, "SEA_NODES", "shared", "shared|apart"},
    {"encryption", SettingKey::flag, "SEA_ENCRYPTION", "on"},
    {"patience", SettingKey::text, "SEA_PATIENCE", "50s"},
    {"step-aside", SettingKey::list, "SEA_STEP_ASIDE", "none"},
    {"trap", SettingKey::flag, "SEA_TRAP", "on"},
    {"site-log", SettingKey::text, "SEA_SITE_LOG", "none"},
    {"limits.bandwidth", SettingKey::text, "SEA_LIMITS_BANDWIDTH", "none"},
    {"limits.requests", SettingKey::text, "SEA_LIMITS_REQUESTS", "none"},
});

struct Setting {
  enum Source : uint8_t { nowhere, file, environment, option };
  std::vector<std::string> values;  // none leaves it to Sea. A flag's is "on" or "off".
  Source source = nowhere;
  std::string origin;           // for a message: "--tier", "SEA_TIER" or "/etc/sea/config.toml:3: tier"
  bool lacks_variable = false;  // so a value in the file has been left out

  [[nodiscard]] std::string text() const { return values.empty() ? "" : values[0]; }
};

const SettingKey& setting_key(std::string_view name);
// The value in force. Throws Refusal if it is not one of the key's choices.
Setting setting(std::string_view name);
// The same for a flag.
bool is_on(std::string_view name);
// For a value from a file or an option. It takes the place of any that was given before.
void give_setting(std::string_view name, Setting given);

}  // namespace sea
