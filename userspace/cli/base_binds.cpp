#include "cli/base_binds.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "support/path.h"

namespace sea::cli {

std::vector<EngineCommand::Bind> binds_for_base(const std::string& base, const EngineCommand& engine) {
  using Bind = EngineCommand::Bind;
  const std::vector<Bind> users = engine.binds();
  std::vector<Bind> sources = users;
  for (const std::string& directory : engine.open_directories()) sources.push_back({directory, directory});
  const auto is_shown = [&](const std::string& path, bool read_only) {
    return std::ranges::any_of(sources, [&](const Bind& bind) {
      return bind.read_only == read_only && (bind.source == "/" || is_within(path, bind.source));
    });
  };
  // The site's configuration may bind a base too, unless the container is contained.
  const auto is_read_only = [&](const std::string& path) {
    return !is_shown(path, false) && (is_shown(path, true) || engine.is_contained());
  };

  std::set<std::string> places{base};
  for (const Bind& bind : sources) {
    if (is_within(bind.source, base) && access(bind.source.c_str(), F_OK) == 0) places.insert(bind.source);
  }
  std::vector<Bind> binds;
  for (const std::string& place : places) {
    const auto around =
        std::find_if(binds.rbegin(), binds.rend(), [&](const Bind& bind) { return is_within(place, bind.shown); });
    if (around == binds.rend() || around->read_only != is_read_only(place))
      binds.push_back({place, place, is_read_only(place)});
  }
  // Of two binds at one place the engine makes only the first, which would be Sea's.
  std::erase_if(binds, [&](const Bind& bind) { return std::ranges::count(users, bind.shown, &Bind::shown) != 0; });
  return binds;
}

}  // namespace sea::cli
