// The names that this node holds, and its answers to other nodes about them.
#pragma once

#include "peers/protocol/keeper.h"
#include "peers/protocol/store.h"

namespace sea::peers {

class Holder {
 public:
  struct Held {
    bool is_written_in_place = false;
    bool is_shared_directory = false;  // other nodes may be working in it
  };

  // Stands for a change of holders that is under way at a path. A directory above cannot be settled meanwhile.
  class Change {
   public:
    Change(Holder& holder, std::string path) : holder_{holder}, ticket_{++holder.last_ticket_} {
      holder.changes_.emplace(ticket_, std::move(path));
    }
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() {
      holder_.changes_.erase(ticket_);
      holder_.change_ended_.notify();
    }
    [[nodiscard]] uint64_t ticket() const { return ticket_; }

   private:
    Holder& holder_;
    uint64_t ticket_;
  };

  Holder(Scheduler& scheduler, Keeper& keeper, Store& store)
      : keeper_{keeper}, store_{store}, locks_{scheduler}, change_ended_{scheduler} {}

  // For Type::describe, read, remove and give_up.
  Task<Message> serve(Message request);
  Task<Message> list(Message request);
  Message revoke(const std::string& directory);
  Task<Message> settle(std::string directory, bool is_taker);

  // Comes before any use of what find() and add() give.
  PathLocks::Entering lock(const std::string& path) { return locks_.enter(path); }
  [[nodiscard]] Held* find(const std::string& path);
  Held& add(const std::string& path);

  // An answer that was on its way while one of these changed may be out of date.
  [[nodiscard]] uint64_t settlings() const { return settlings_; }
  [[nodiscard]] uint64_t revocations() const { return revocations_; }

 private:
  Task<Message> describe(std::string path);
  Task<Message> give_up(Message request);
  Task<Message> share(std::string directory);
  [[nodiscard]] bool is_changing_below(const std::string& directory) const;

  Keeper& keeper_;
  Store& store_;
  PathLocks locks_;
  std::map<std::string, Held> held_;
  // Files that have gone to another node's tier. A listing that began before that knows nothing of the new holder.
  std::map<std::string, std::set<std::string>> moved_;
  std::map<uint64_t, std::string> changes_;
  std::multiset<std::string> settling_;
  Condition change_ended_;
  uint64_t last_ticket_ = 0;
  uint64_t settlings_ = 0;
  uint64_t revocations_ = 0;
};

// The data of a reply to Type::list.
void add_listed(std::string& data, const std::string& name, Listed listed);
Listing listing_in(std::string_view data);

}  // namespace sea::peers
