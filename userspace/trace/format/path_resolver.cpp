#include "trace/format/path_resolver.h"

#include "support/files.h"
#include "support/path.h"
#include "trace/format/recorder.h"

namespace sea::trace {
namespace {

constexpr int kMostLinks = 40;  // as in the kernel
constexpr size_t kMostRemembered = 200'000;

}  // namespace

std::string PathResolver::resolve(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = last_component(path);
  const bool names_directory = name == "." || name == ".." || name.empty();
  std::string resolved;
  int links = 0;
  if (links_.size() > kMostRemembered) links_.clear();
  walk(names_directory ? path : before(path, path.size() - name.size()), resolved, links);
  if (!names_directory || resolved.empty()) resolved.append("/").append(names_directory ? "" : name);
  return resolved;
}

void PathResolver::walk(std::string_view path, std::string& resolved, int& links) {
  for (std::string_view name = take_component(path); !name.empty(); name = take_component(path)) {
    if (name == ".." && !resolved.empty()) resolved.resize(resolved.rfind('/'));
    if (name == "." || name == "..") continue;
    const size_t parent = resolved.size();
    resolved.append("/").append(name);
    // What /proc's links lead to depends on who asks.
    if (is_virtual(resolved) || links == kMostLinks) continue;
    const std::string target = link_at(resolved);
    if (target.empty()) continue;
    resolved.resize(target.starts_with('/') ? 0 : parent);
    walk(target, resolved, ++links);
  }
}

const std::string& PathResolver::link_at(const std::string& path) {
  const auto known = links_.find(path);
  return known != links_.end() ? known->second : links_[path] = read_link(path);
}

void PathResolver::forget_from(const std::string& path) {
  links_.erase(path);
  links_.erase(links_.lower_bound(path + '/'), links_.lower_bound(path + static_cast<char>('/' + 1)));
  last_opened_in_.clear();
}

void PathResolver::note_open(const std::string& path) {
  const std::string_view directory = before(path, path.size() - last_component(path).size());
  if (directory == last_opened_in_) return;
  last_opened_in_ = directory;
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1))
    links_[path.substr(0, end)].clear();
}

void PathResolver::note_change(const PathCall& call) {
  if (call.kind == PathCall::make_directory) links_[call.path].clear();
  if (call.kind == PathCall::symlink) links_[call.path] = call.target;
  if (call.kind == PathCall::remove || call.kind == PathCall::remove_directory) links_.erase(call.path);
  if (call.kind != PathCall::rename && call.kind != PathCall::exchange) return;
  auto moved = links_.extract(call.path);
  forget_from(call.path);
  forget_from(call.target);
  if (moved && call.kind == PathCall::rename) links_[call.target] = moved.mapped();
}

}  // namespace sea::trace
