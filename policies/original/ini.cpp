#include "policies/original/ini.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "policies/rules/parse_error.h"
#include "support/error.h"
#include "support/units.h"

namespace sea::policy::original {
namespace {

using Environment = std::map<std::string, std::string>;

constexpr int64_t kMostLevels = 1000;
constexpr int64_t kMostBytes = int64_t{1} << 60;
constexpr int64_t kDebugLevel = 4;

std::vector<std::string> comma_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t end = std::min(text.find(','), text.size());
    if (const std::string_view item = trimmed(text.substr(0, end)); !item.empty()) items.emplace_back(item);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

class IniReader {
 public:
  IniReader(const Source& source, const Environment& environment) : name_{source.name}, environment_{environment} {
    bool in_sea = false;
    for (const Line& line : lines_of(source)) {
      if (line.text[0] == '#' || line.text[0] == ';') continue;
      if (line.text[0] == '[') {
        in_sea = section_of(line) == "sea";
        if (in_sea) section_line_ = line.number;
      } else if (in_sea) {
        read_assignment(line);
      }
    }
    if (section_line_ == 0) refuse(1, "there is no [Sea] section; put that line above the keys");
  }

  Settings settings() && {
    Settings settings;
    settings.mount = place_of(required({"mount_dir"}, "the directory that the job uses"));
    read_levels(settings);
    if (const Value* largest = find({"max_fs"})) {
      const Value* threads = find({"n_threads"});
      const int64_t count = threads != nullptr ? std::max<int64_t>(number_of(*threads, 0, INT32_MAX), 1) : 1;
      settings.room_for_new_file = std::min(size_of(*largest), kMostBytes / count) * count;
    }
    if (const Value* level = find({"log_level"}))
      settings.log_level = static_cast<int>(std::min(number_of(*level, 0, INT32_MAX), kDebugLevel));
    if (const Value* file = find({"log_file"})) settings.log_file = place_of(*file);
    return settings;
  }

 private:
  struct Value {
    std::string key;
    std::string text;
    size_t line;
  };

  [[noreturn]] void refuse(size_t line, const std::string& message) const {
    throw Refusal{located(name_, line, message)};
  }

  [[nodiscard]] std::string section_of(const Line& line) const {
    const size_t end = line.text.find(']');
    if (end == std::string::npos) refuse(line.number, "a [ is never closed; write [Sea]");
    return lower_case(trimmed(std::string_view{line.text}.substr(1, end - 1)));
  }

  void read_assignment(const Line& line) {
    const std::string_view text = line.text;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos)
      refuse(line.number, in_quotes(text) + " is not a setting; write key = value, or start a comment with #");
    const std::string key = lower_case(trimmed(text.substr(0, equals)));
    std::string_view value = trimmed(text.substr(equals + 1));
    const size_t closing = value.starts_with('"') || value.starts_with('\'') ? value.find(value[0], 1) : 0;
    if (closing == std::string_view::npos) refuse(line.number, "a quote is never closed; add the other, or remove it");
    const size_t comment = std::min(value.find_first_of(";#", closing), value.size());
    values_[key] = {key, without_quotes(trimmed(value.substr(0, comment))), line.number};
  }

  // Around the whole value, or around each item of a list.
  static std::string without_quotes(std::string_view value) {
    std::string text{value};
    if (value.starts_with('"') || value.starts_with('\'')) std::erase(text, value[0]);
    return text;
  }

  // By the first of these names that has a value.
  [[nodiscard]] const Value* find(std::initializer_list<std::string> keys) const {
    for (const std::string& key : keys) {
      const auto found = values_.find(key);
      if (found != values_.end() && !found->second.text.empty()) return &found->second;
    }
    return nullptr;
  }

  [[nodiscard]] const Value& required(std::initializer_list<std::string> keys, const std::string& meaning) const {
    if (const Value* value = find(keys)) return *value;
    refuse(section_line_, "[Sea] has no " + *keys.begin() + "; add it, with " + meaning);
  }

  [[nodiscard]] int64_t number_of(const Value& value, int64_t least, int64_t most) const {
    int64_t number = 0;
    const char* end = value.text.data() + value.text.size();
    const auto [stop, error] = std::from_chars(value.text.data(), end, number);
    if (error == std::errc{} && stop == end && number >= least && number <= most) return number;
    refuse(value.line, value.key + " is " + in_quotes(value.text) + "; write a whole number from " +
                           std::to_string(least) + " to " + std::to_string(most));
  }

  [[nodiscard]] int64_t size_of(const Value& value) const {
    const std::optional<uint64_t> size = parse_size(value.text);
    if (size) return static_cast<int64_t>(std::min<uint64_t>(*size, kMostBytes));
    refuse(value.line, value.key + " is " + in_quotes(value.text) + "; write a number of bytes, as in 1048576");
  }

  [[nodiscard]] std::string resolved(const std::string& text) const {
    const auto found = environment_.find(text);
    return found != environment_.end() && !found->second.empty() ? found->second : text;
  }

  [[nodiscard]] Place place_of(const Value& value) const {
    return {resolved(value.text), located(name_, value.line, value.key)};
  }

  [[nodiscard]] std::vector<Place> places_of(const Value& value) const {
    std::vector<Place> places;
    for (const std::string& item : comma_list(value.text)) {
      for (const std::string& part : comma_list(resolved(item)))
        places.push_back({resolved(part), located(name_, value.line, value.key)});
    }
    return places;
  }

  void read_levels(Settings& settings) const {
    const Value& count = required({"n_levels", "n_sources"}, "the number of tiers plus one for the base");
    const int64_t last = number_of(count, 1, kMostLevels) - 1;
    for (int64_t level = 0; level <= last; ++level) {
      const std::string key = "cache_" + std::to_string(level);
      const Value* value = find({key, "source_" + std::to_string(level)});
      const std::vector<Place> places = value != nullptr ? places_of(*value) : std::vector<Place>{};
      if (level == last && places.empty())
        refuse(count.line,
               count.key + " makes " + key + " the base, but it is not given; add it, or correct the count");
      if (level == last && places.size() > 1)
        refuse(value->line, value->key + " is the base, which cannot be a list; name one directory");
      if (level == last) {
        settings.base = places[0];
      } else if (places.empty()) {
        settings.warnings.push_back(located(name_, count.line, key + " is not given, so that tier is skipped"));
      } else {
        settings.levels.push_back(places);
      }
    }
    const std::string beyond = std::to_string(last + 1);
    if (const Value* unused = find({"cache_" + beyond, "source_" + beyond})) {
      settings.warnings.push_back(located(name_, unused->line,
                                          unused->key + " is ignored, and the base is " +
                                              printable(settings.base.path) + "; raise " + count.key +
                                              " if that is not meant"));
    }
  }

  std::string name_;
  const Environment& environment_;
  std::map<std::string, Value> values_;
  size_t section_line_ = 0;
};

}  // namespace

Settings parse_ini(const Source& source, const Environment& environment) {
  return IniReader{source, environment}.settings();
}

}  // namespace sea::policy::original
