// This node's share of the record of who holds which name. Each directory has one keeper, found by its path's hash.
#pragma once

#include <unordered_map>

#include "peers/protocol/exchange.h"

namespace sea::peers {

class Keeper {
 public:
  Keeper(Scheduler& scheduler, Exchange& exchange)
      : exchange_{exchange}, names_{scheduler}, revoking_{scheduler}, changed_{scheduler} {}

  // Sends a request to the keeper of this directory, whichever node that is by now.
  Task<Message> ask(std::string directory, Message request);
  Task<Message> serve(Message request);
  // Passes all records to the next node that will have them.
  // False if that node is dead, and they are lost.
  Task<bool> retire();

 private:
  struct Record {
    NodeId holder = 0;
    uint64_t ticket = 0;
    bool is_written_in_place = false;
  };
  struct Directory {
    std::unordered_map<std::string, Record> names;
    std::set<NodeId> holders;   // all that there have been
    std::set<NodeId> watchers;  // who have been told that it is quiet
    bool is_quiet = true;
  };
  enum class Phase : uint8_t { serving, retiring, retired, failed };

  Task<Message> find(Message request);
  Task<Message> take(Message request);
  Task<Message> claim(Message request);
  Message find_holders(const Message& request);
  Message inherit(const Message& request);
  Task<Message> end_quiet(std::string path);
  [[nodiscard]] std::vector<std::string> records_as_data() const;

  Exchange& exchange_;
  std::unordered_map<std::string, Directory> directories_;
  PathLocks names_;
  PathLocks revoking_;
  Condition changed_;
  Phase phase_ = Phase::serving;
  size_t serving_ = 0;
};

}  // namespace sea::peers
