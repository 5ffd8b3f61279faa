#include "model_job.h"

namespace sea::peers::simulation {
namespace {

constexpr std::array kDirectories{"0", "0", "0/a", "0/b", "0/a/c", "0/b/c"};
constexpr std::array kFiles{"/f", "/g", "/scratch"};

bool is_missing(Thing thing) { return thing.kind == Thing::none; }

}  // namespace

Task<ModelJob::Found> ModelJob::find(std::string path) {
  Found found{path};
  if (is_root(path)) co_return found.thing.kind = Thing::directory, found;
  const Found parent = co_await find(directory_of(path));
  if (parent.error != 0 || parent.thing.kind != Thing::directory)
    co_return found.error = parent.error != 0 ? parent.error : ENOENT, found;
  for (;;) {
    co_await world_.pause();
    const uint64_t unmarkings = store_.unmarkings;
    found.is_held = store_.holds(path);
    found.seen = {};
    // The job expects to make the name, whatever its call turns out to be.
    if (!found.is_held && store_.sharing_of(directory_of(path)) == Sharing::busy && is_missing(store_.seen_at(path)) &&
        world_.below(4) == 0) {
      co_await world_.pause();
      co_await hold(found, Purpose::create);
      continue;
    }
    if (!found.is_held && store_.sharing_of(path) == Sharing::unknown &&
        store_.sharing_of(directory_of(path)) != Sharing::quiet)
      found.seen = co_await node_.look(path);
    found.error = found.seen.error;
    if (found.seen.outcome == Outcome::own) continue;
    if (found.seen.outcome == Outcome::file) found.thing = {Thing::file, found.seen.status.inode};
    if (found.error != 0 || found.seen.outcome == Outcome::file || found.seen.outcome == Outcome::absent)
      co_return found;
    co_await world_.pause();
    found.thing = store_.seen_at(path);
    if (!found.is_held || unmarkings == store_.unmarkings) co_return found;
    found.thing = {};
  }
}

Task<int> ModelJob::hold(Found found, Purpose purpose) {
  if (found.is_held) co_return 0;
  const Message reply = co_await node_.take(found.path, purpose, found.seen);
  if (reply.outcome == Outcome::own) pins_.push_back(store_.pins.insert(found.path));
  co_return reply.has_failed() ? reply.error : kAgain;
}

bool ModelJob::still_holds(const Found& found) {
  return store_.holds(found.path) && store_.seen_at(found.path) == found.thing &&
         store_.seen_at(directory_of(found.path)).kind == Thing::directory;
}

// A node that holds a name must see exactly what is true there.
void ModelJob::put(const std::string& path, Thing thing) {
  if (store_.seen_at(path) != thing_at(world_.truth, path)) world_.faults.push_back("a change to a stale " + path);
  if (thing.kind != Thing::none && !is_root(directory_of(path)) &&
      thing_at(world_.truth, directory_of(path)).kind != Thing::directory)
    world_.faults.push_back("no directory for " + path);
  store_.local[path] = thing;
  if (store_.shown.contains(directory_of(path))) store_.shown[directory_of(path)].erase(name_of(path));
  world_.make_true(path, thing);
}

void ModelJob::check(const std::string& path, const char* call, const std::function<bool(Thing)>& fits) {
  world_.note(std::to_string(node_.exchange().self()) + " checks " + call + " of " + path);
  if (!world_.was_true(*watch_, path, fits))
    world_.faults.push_back(call + (" of " + path) + " gave what was never true");
}

Task<int> ModelJob::read(std::string path) {
  Found found = co_await find(path);
  if (found.error != 0 && found.error != ENOENT) co_return found.error;
  if (found.seen.outcome == Outcome::file) {
    const Message reply = co_await node_.fetch(path, found.seen);
    if (reply.outcome != Outcome::file) co_return reply.has_failed() && reply.error != ENOENT ? reply.error : kAgain;
    found.thing.contents = store_.copies[path];
  }
  check(path, "a read", [&](Thing thing) { return thing == found.thing; });
  co_return 0;
}

Task<int> ModelJob::write(std::string path, Thing::Kind kind) {
  const Found found = co_await find(path);
  if (found.error != 0 || found.thing.kind == Thing::directory) co_return found.error;
  if (const int error = co_await hold(found, is_missing(found.thing) ? Purpose::create : Purpose::change))
    co_return error;
  co_await world_.pause();
  if (!still_holds(found)) co_return kAgain;
  put(path, {kind, kind == Thing::file ? ++world_.last_contents : 0});
  co_return 0;
}

Task<int> ModelJob::remove(std::string path) {
  const Found found = co_await find(path);
  if (found.error != 0 || is_missing(found.thing)) co_return found.error;
  if (found.seen.outcome == Outcome::file) {
    const Message reply = co_await node_.remove(path, found.seen);
    co_return reply.outcome == Outcome::again ? kAgain : reply.error;
  }
  const bool is_directory = found.thing.kind == Thing::directory;
  if (const int error = co_await hold(found, is_directory ? Purpose::move_directory : Purpose::change)) co_return error;
  co_await world_.pause();
  if (!still_holds(found)) co_return kAgain;
  for (const auto& [each, thing] : Tree{world_.truth}) {
    if (is_within(each, path) && !is_missing(thing)) put(each, {});
  }
  co_return 0;
}

Task<int> ModelJob::rename(std::string from, std::string to) {
  const Found source = co_await find(from);
  const Found target = co_await find(to);
  if (source.error != 0 || target.error != 0) co_return source.error != 0 ? source.error : target.error;
  if (from == to || is_missing(source.thing) || target.thing.kind == Thing::directory) co_return 0;
  const Purpose purpose = source.thing.kind == Thing::directory ? Purpose::move_directory : Purpose::change;
  if (const int error = co_await hold(source, purpose)) co_return error;
  if (const int error = co_await hold(target, is_missing(target.thing) ? Purpose::create : Purpose::change))
    co_return error;
  co_await world_.pause();
  if (!still_holds(source) || !still_holds(target)) co_return kAgain;
  for (const auto& [each, thing] : Tree{world_.truth}) {
    if (!is_within(each, from) || is_missing(thing)) continue;
    put(to + each.substr(from.size()), thing);
    put(each, {});
  }
  // A directory that the base has is renamed there, and leaves no tombstone.
  if (thing_at(world_.base, from).kind == Thing::directory) store_.send_to_base(from), store_.send_to_base(to);
  co_return 0;
}

Task<int> ModelJob::list(std::string directory) {
  const Found found = co_await find(directory);
  if (found.error != 0 || is_missing(found.thing)) co_return found.error;
  if (store_.sharing_of(directory) != Sharing::quiet && !store_.is_private(directory)) {
    const Message reply = co_await node_.list(directory);
    if (reply.has_failed()) co_return reply.error;
  }
  for (const std::string name : {"f", "g", "scratch", "a", "b", "c"}) {
    const std::string path = (directory + '/').append(name);
    const Listing& shown = store_.shown[directory];
    const bool is_told = shown.contains(name) && !store_.local.contains(path) && !store_.holds(path);
    const bool is_there = is_told ? shown.at(name).state != Listed::removed : !is_missing(store_.seen_at(path));
    check(path, "a listing", [&](Thing thing) { return is_missing(thing) != is_there; });
  }
  co_return 0;
}

Task<bool> ModelJob::call() {
  const auto directory = [&] { return std::string{kDirectories[world_.below(kDirectories.size())]}; };
  const auto file = [&] {
    const std::string place = directory();
    return place + kFiles[world_.below(kFiles.size())];
  };
  const uint64_t choice = world_.below(20);
  const bool is_on_directory = choice >= 14;
  const std::string path = is_on_directory ? directory() : file();
  const std::string other = !is_on_directory ? file()
                                             : path.substr(0, 2) + (path.size() > 2 && path[2] == 'a' ? "b" : "a") +
                                                   path.substr(std::min<size_t>(3, path.size()));
  world_.note(std::to_string(node_.exchange().self()) + " begins call " + std::to_string(choice) + " on " + path);
  const auto watch = world_.watches.emplace(world_.watches.end());
  watch_ = &*watch;
  int error = is_on_directory && choice < 18 && is_root(path) ? 0 : kAgain;
  while (error == kAgain) {
    Task<int> attempt = choice < 5    ? read(path)
                        : choice < 10 ? write(path, Thing::file)
                        : choice < 12 ? remove(path)
                        : choice < 14 ? rename(path, other)
                        : choice < 16 ? write(path, Thing::directory)
                        : choice < 17 ? remove(path)
                        : choice < 18 ? rename(path, other)
                                      : list(path);
    error = co_await attempt;
  }
  for (const auto pin : std::exchange(pins_, {})) store_.pins.erase(pin);
  world_.watches.erase(watch);
  co_return error != EIO;
}

}  // namespace sea::peers::simulation
