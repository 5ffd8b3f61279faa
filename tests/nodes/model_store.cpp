#include "model_store.h"

#include <sys/stat.h>

namespace sea::peers::simulation {

void ModelStore::send_to_base(const std::string& top, bool with_scratch) {
  for (const auto& [path, thing] : Tree{local}) {
    const bool is_wanted = is_within(path, top) && (with_scratch || !is_scratch_path(path));
    if (!is_wanted && !(is_below(top, path) && thing.kind == Thing::directory)) continue;
    world_.base[path] = thing;
    local.erase(path);
  }
}

void ModelStore::unmark(const std::string& path) {
  ++unmarkings;
  std::erase_if(marks_, [&](const std::string& each) { return is_within(each, path); });
  std::erase_if(sharing_, [&](const auto& each) { return is_within(each.first, path); });
}

int ModelStore::mark_held(const std::string& path, bool) {
  sharing_.erase(path);
  marks_.insert(path);
  shown[directory_of(path)].erase(name_of(path));
  std::erase_if(shown, [&](const auto& each) { return is_within(each.first, path); });
  return 0;
}

Task<Message> ModelStore::look_up(std::string path, bool) {
  co_await world_.pause();
  const Thing::Kind kind = last_found_[path] = seen_at(path).kind;
  co_await world_.pause();
  co_return reply_with(kind == Thing::none   ? Outcome::absent
                       : kind == Thing::file ? Outcome::on_base
                                             : Outcome::directory);
}

Message ModelStore::description(const std::string& path) const {
  const Thing thing = seen_at(path);
  if (thing.kind == Thing::directory) return reply_with(Outcome::directory);
  Message reply = reply_with(!local.contains(path)       ? Outcome::on_base
                             : thing.kind == Thing::file ? Outcome::file
                                                         : Outcome::absent);
  reply.status = {
      .version = thing.contents,
      .inode = thing.contents,
      .size = static_cast<int64_t>(std::to_string(thing.contents).size()) * (thing.contents % 2 == 0 ? 1 : 100'000),
      .mode = S_IFREG};
  return reply;
}

Task<Message> ModelStore::describe(std::string path) { co_return description(path); }

Message ModelStore::read(const Message& request) {
  Message reply = description(request.path);
  reply.data = std::to_string(reply.status.version);
  return reply.outcome == Outcome::file ? reply : reply_with(Outcome::again);
}

Task<Message> ModelStore::remove(std::string path) {
  co_await world_.pause();
  if (seen_at(path).kind != Thing::file || is_over) co_return reply_with(Outcome::again);
  local[path] = {};
  world_.make_true(path, {});
  co_return reply_with(Outcome::done);
}

Task<> ModelStore::wait_for_job(std::string path) {
  const auto is_there = [&](const std::string& pin) { return is_within(pin, path); };
  for (int turn = 0; turn < 20 && std::ranges::any_of(pins, is_there); ++turn) co_await world_.pause();
  co_return {};
}

Task<Message> ModelStore::give_up(Message request) {
  const std::string& path = request.path;
  co_await wait_for_job(path);
  const Message found = co_await look_up(path, false);
  if ((request.purpose == Purpose::create && found.outcome == Outcome::on_base) ||
      (request.purpose != Purpose::move_directory && found.outcome == Outcome::directory))
    co_return reply_with(Outcome::again);
  unmark(path);
  co_await world_.pause();
  Message reply = description(path);
  if (reply.outcome == Outcome::file && reply.status.version == request.status.version &&
      thing_at(world_.base, path).kind == Thing::none) {
    local.erase(path);
    shown[directory_of(path)][name_of(path)] = {Listed::file};
    co_return reply;
  }
  send_to_base(path);
  co_await world_.pause();
  co_return reply_with(Outcome::on_base);
}

Task<int> ModelStore::share(std::string directory, std::vector<std::string>* names) {
  co_await wait_for_job(directory);
  ++unmarkings;
  marks_.erase(directory);
  co_await world_.pause();
  if (seen_at(directory).kind != Thing::directory) co_return ENOTDIR;
  world_.base[directory] = seen_at(directory);
  local.erase(directory);
  if (is_over) co_return 0;
  for (const Tree* tree : {&local, &world_.base}) {
    for (const auto& [path, thing] : *tree) {
      if (directory_of(path) == directory && (tree == &local || thing.kind == Thing::directory))
        names->push_back(name_of(path));
    }
  }
  for (const std::string& path : marks_) {
    if (directory_of(path) == directory) names->push_back(name_of(path));
  }
  co_return 0;
}

Listing ModelStore::list(const std::string& directory) {
  Listing listing;
  for (const auto& [path, thing] : local) {
    if (directory_of(path) == directory)
      listing[name_of(path)] = {thing.kind == Thing::none ? Listed::removed : Listed::file};
  }
  return listing;
}

Task<Message> ModelStore::settle(std::string directory, bool) {
  co_await world_.pause();
  send_to_base(directory);
  co_await world_.pause();
  co_return reply_with(Outcome::done);
}

Task<int> ModelStore::show(std::string directory, Listing listing, bool) {
  co_await world_.pause();
  shown[directory] = std::move(listing);
  co_return 0;
}

Task<int> ModelStore::install_copy(std::string path, FileStatus, bool) {
  co_await world_.pause();
  local[path] = {Thing::file, std::exchange(copies[path], 0)};
  co_return 0;
}

std::vector<std::string> ModelStore::scratch() {
  std::vector<std::string> paths;
  for (const auto& [path, thing] : local) {
    if (thing.kind == Thing::file && is_scratch_path(path)) paths.push_back(path);
  }
  return paths;
}

}  // namespace sea::peers::simulation
