// What the protocol needs of its own node's files. A run's table provides it, and so does the simulation.
//
// A result of type int is 0 or a positive error number.
#pragma once

#include <map>

#include "peers/protocol/message.h"
#include "support/task.h"

namespace sea::peers {

using view::Sharing;

// What a holder says of a name when a directory is listed.
struct Listed {
  enum State : char { file = 'f', directory = 'd', symlink = 'l', removed = 'r', moved = 'm' };
  State state;
  uint64_t inode = 0;
};
using Listing = std::map<std::string, Listed>;

// Each takes in those before it.
enum class Extent : uint8_t { additions, replacements, scratch };

class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  // The marks by which the job knows when it need not ask.
  [[nodiscard]] virtual Sharing sharing_of(const std::string& directory) = 0;
  virtual void set_sharing(const std::string& directory, Sharing sharing) = 0;
  // Whether this node holds the directory and all in it, since no other has looked inside.
  [[nodiscard]] virtual bool is_private(const std::string& directory) = 0;
  virtual int mark_held(const std::string& path, bool is_written_in_place) = 0;
  // Takes those marks off the path and what is below it. The job cannot begin another change there.
  virtual void unmark(const std::string& path) = 0;

  // Gives Outcome::directory, absent, or on_base for anything else. `is_stale`: another node has changed the name.
  virtual Task<Message> look_up(std::string path, bool is_stale) = 0;

  // For names that this node holds. These give Outcome::absent, on_base, file or directory.
  virtual Task<Message> describe(std::string path) = 0;
  // The part of a file at the request's offset, with no data if the request has its version already.
  virtual Message read(const Message& request) = 0;
  virtual Task<Message> remove(std::string path) = 0;
  // Lets the job finish the call for which it took the name, and then leaves nothing of it here. Outcome::file: the
  // taker is to give its copy the name. Otherwise the base has all that there is.
  virtual Task<Message> give_up(Message request) = 0;
  // Puts a private directory on the base, and adds the names that this node goes on holding in it.
  virtual Task<int> share(std::string directory, std::vector<std::string>* names) = 0;
  virtual Listing list(const std::string& directory) = 0;

  // Leaves an unmarked directory and all in it to the base, and forgets what was known of it. The reply says whether
  // a file there is still written in place.
  virtual Task<Message> settle(std::string directory, bool is_taker) = 0;
  virtual void beware_of_writers() = 0;
  virtual Task<int> flush(Extent extent) = 0;
  // Lists the base anew if `is_stale`, and lays what the holders have said over that.
  virtual Task<int> show(std::string directory, Listing listing, bool is_stale) = 0;

  // Copies of other nodes' files. A version of 0 stands for none.
  [[nodiscard]] virtual uint64_t version_of_copy(const std::string& path) = 0;
  // False if there is no room.
  virtual bool begin_copy(const std::string& path, const FileStatus& status) = 0;
  virtual bool write_copy(const std::string& path, int64_t offset, std::string_view bytes) = 0;
  virtual void end_copy(const std::string& path, bool is_whole) = 0;
  // A copy that is reserved stays until it has become this node's own file, or is no longer reserved.
  virtual void reserve_copy(const std::string& path, bool is_reserved) = 0;
  // With `is_truncated`, an empty file takes the copy's place.
  virtual Task<int> install_copy(std::string path, FileStatus status, bool is_truncated) = 0;
  // For a file that has come through the base instead, with the status of its last holder's reply.
  virtual void keep_inode_number(const std::string& path, const FileStatus& told) = 0;

  // What would be discarded if the run ended now, each directory after what is in it.
  virtual std::vector<std::string> scratch() = 0;
  // Whether it falls to this node to remove what the base has here. Gives what held before.
  virtual bool answer_for_scratch(const std::string& path, bool answers) = 0;
};

}  // namespace sea::peers
