#include "trace/format/recorder.h"

#include <algorithm>

#include "support/path.h"

namespace sea::trace {
namespace {

// A variable that names part of the job's data shows in its first paths.
constexpr uint64_t kPathsToSearch = 20'000;

bool could_name_data(const Variable& variable) {
  constexpr size_t kLongestValue = 255;
  const bool is_the_shells =
      variable.name == "_" || variable.name == "SHLVL" || variable.name == "PWD" || variable.name == "OLDPWD";
  return !is_the_shells && !variable.value.empty() && variable.value.size() <= kLongestValue;
}

// As whole words, so that "1" is not found in "sub-10".
bool holds_word(std::string_view text, std::string_view word) {
  const auto same_class = [](char a, char b) {
    const auto first = static_cast<unsigned char>(a);
    const auto second = static_cast<unsigned char>(b);
    return (std::isdigit(first) != 0 && std::isdigit(second) != 0 && first != '0') ||
           (std::isalpha(first) != 0 && std::isalpha(second) != 0);
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool runs_on =
        end < text.size() && (same_class(word.back(), text[end]) || same_class(text[end], word.back()));
    if ((at == 0 || !same_class(text[at - 1], word.front())) && !runs_on) return true;
  }
  return false;
}

}  // namespace

bool shows_in(const Variable& variable, std::string_view paths) {
  const std::string_view word = variable.value.starts_with('/') ? last_component(variable.value) : variable.value;
  return could_name_data(variable) && !word.empty() && holds_word(paths, word);
}

bool is_virtual(std::string_view path) {
  return is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

Recorder::Recorder(TraceWriter& writer, Beginning beginning, const std::vector<std::string>& environment)
    : writer_{writer}, bases_{beginning.bases} {
  for (const std::string& entry : environment) {
    const size_t equals = std::min(entry.find('='), entry.size());
    const Variable variable{entry.substr(0, equals), entry.substr(std::min(equals + 1, entry.size()))};
    if (could_name_data(variable)) unseen_variables_.push_back(variable);
  }
  record(std::move(beginning));
  writer_.flush();
}

bool Recorder::is_wanted(PathCall& call) {
  if (!call.path.starts_with('/')) return false;
  call.path = resolver_.resolve(call.path);
  if (call.kind != PathCall::symlink && call.target.starts_with('/')) call.target = resolver_.resolve(call.target);
  if (call.error == 0) resolver_.note_change(call);
  return !is_virtual(call.path) || call.kind == PathCall::link;
}

void Recorder::record(Event event) {
  if (auto* call = std::get_if<PathCall>(&event); call != nullptr && !is_wanted(*call)) return;
  if (const auto* open = std::get_if<Open>(&event)) {
    resolver_.note_open(open->path);
    look_for_variables(open->path);
  }
  if (const auto* lost = std::get_if<Lost>(&event)) lost_events_ += lost->count;
  ++events_;
  writer_.write(std::move(event));
}

// Only a value that the trace holds anyway, as part of a path, is stored.
void Recorder::look_for_variables(const std::string& path) {
  const auto base =
      std::find_if(bases_.begin(), bases_.end(), [&](const std::string& each) { return is_within(path, each); });
  if (base == bases_.end() || ++paths_searched_ > kPathsToSearch) return;
  std::erase_if(unseen_variables_, [&](const Variable& variable) {
    const bool is_path = variable.value.starts_with('/');
    const bool seen = is_path ? variable.value.size() > base->size() && path.starts_with(variable.value)
                              : holds_word(after(path, base->size()), variable.value);
    if (seen) writer_.write(variable);
    return seen;
  });
}

}  // namespace sea::trace
