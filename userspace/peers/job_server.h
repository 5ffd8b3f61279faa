// Answers what the job and the mover ask through the table. view/peers.h has the job's side.
#pragma once

#include "peers/protocol/node.h"
#include "peers/table_store.h"

namespace sea::peers {

class JobServer {
 public:
  JobServer(view::Table& table, mover::Loop& loop, TableStore& store, Node& node)
      : table_{table}, loop_{loop}, store_{store}, node_{node} {}

  // Comes after each ring of the doorbell.
  void take_requests();

 private:
  Task<> serve(size_t slot, uint32_t ticket, view::PeerRequest request, std::string name);
  Task<Message> carry_out(view::PeerRequest request, std::string directory, std::string path);
  Task<> flush_for_mover();

  view::Table& table_;
  mover::Loop& loop_;
  TableStore& store_;
  Node& node_;
  bool is_flushing_ = false;
  bool has_explained_busy_ = false;
};

}  // namespace sea::peers
