// What the nodes of a step say to each other. docs/nodes-protocol.md says when, and why.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/peer_channel.h"

namespace sea::peers {

using NodeId = uint32_t;
using view::FileStatus;
using view::Purpose;

inline constexpr size_t kMostData = 1 << 20;
inline constexpr size_t kLongestPath = 8192;

enum class Type : uint8_t {
  reply,
  working,  // the request has come, and is not done yet
  // To the keeper of the path's directory.
  find,
  take,
  // To the keeper of the directory at the path.
  find_holders,
  claim,
  // To a name's holder.
  describe,
  read,
  remove,
  give_up,
  // To any node.
  list,
  revoke,
  settle,
  beware_of_writers,
  flush,
  adopt,
  inherit,
  locate_input,
  read_input,
  leave,
  last = leave,
};

enum class Outcome : uint8_t {
  done,
  failed,     // with `error`
  again,      // things are not as the sender thought
  left,       // the node has ended, and the base has its files
  refused,    // the node is ending, or is settling a directory above
  untouched,  // no node has changed the name
  held,       // by `node`, under `ticket`
  own,        // by the node that asks
  absent,
  on_base,
  file,       // in the holder's tier, with `status`
  directory,  // which is shared now, and on the base
  in_use,     // the file is open to write, or there is no room for its copy
  last = in_use,
};

enum Flag : uint8_t {
  is_quiet = 1,             // no name in the directory has a holder, and the asker will be told when one has
  is_written_in_place = 2,  // some node may have the base's file open to write
  is_scratch = 4,           // the job made what the base has here, and it goes at the end
  accepts_open = 8,         // for `read`: a file that is being written will do
  has_more = 16,            // for `list`
  if_read_through = 32,     // for an input: the asker wants it only if some job is reading all of it
  is_for_dead_node = 64,    // the failure is that `node` could not be reached
  has_contents = 128,       // for `describe`: the file is small, and the data is all of it
};

// All of a message that has a fixed size.
struct Head {
  Type type = Type::reply;
  Outcome outcome = Outcome::done;
  Purpose purpose = Purpose::create;
  uint8_t flags = 0;
  int32_t error = 0;  // positive
  NodeId from = 0;
  NodeId node = 0;
  uint64_t id = 0;
  uint64_t oldest_id = 0;  // the sender has had its replies to all earlier requests
  uint64_t ticket = 0;     // by which the holder asked for the name
  int64_t offset = 0;      // or for `flush`, its Extent
  FileStatus status{};
};

struct Message : Head {
  // The number of a base, and then each name below it after a slash.
  std::string path;
  std::string data;

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool is_for_input() const { return type == Type::locate_input || type == Type::read_input; }
  [[nodiscard]] bool has_failed() const { return outcome == Outcome::failed; }
};

Message request_for(Type type, std::string path = {}, uint64_t ticket = 0);
Message reply_with(Outcome outcome);
// `error` is positive, or 0 for success.
Message reply_with_error(int error);

inline constexpr size_t kLargestMessage = 4 + sizeof(Head) + 4 + kLongestPath + kMostData;
std::string encode(const Message& message);
// Nothing if it is malformed, too large, or names a place outside the bases or a node outside the step.
std::optional<Message> decode(std::string_view bytes, size_t nodes, size_t bases);

bool is_name(std::string_view name);
inline bool is_root(std::string_view path) { return path.find('/') == std::string_view::npos; }
inline std::string directory_of(const std::string& path) { return path.substr(0, path.rfind('/')); }
inline std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }
inline bool is_below(std::string_view path, std::string_view directory) {
  return path.size() > directory.size() && path.starts_with(directory) && path[directory.size()] == '/';
}

// A message's data is a list of texts, each of which ends with a zero.
void add_text(std::string& data, std::string_view text);
std::vector<std::string> texts_in(std::string_view data);

}  // namespace sea::peers
