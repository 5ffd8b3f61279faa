// The protocol's Store, on a run's table. This process is a client of the table and the mover, as the job's are.
// Each store_*.cpp has one of its jobs.
#pragma once

#include "peers/copies.h"
#include "peers/pins.h"
#include "peers/protocol/store.h"
#include "table/transaction.h"
#include "uring_flusher/io/loop.h"

namespace sea::peers {

class TableStore final : public Store {
 public:
  TableStore(view::Table& table, mover::Loop& loop) : table_{table}, loop_{loop} {}

  [[nodiscard]] Copies& copies() { return copies_; }
  [[nodiscard]] Pins& pins() { return pins_; }

  Sharing sharing_of(const std::string& directory) override;
  void set_sharing(const std::string& directory, Sharing sharing) override;
  bool is_private(const std::string& directory) override;
  int mark_held(const std::string& path, bool is_written_in_place) override;
  void unmark(const std::string& path) override;
  Task<Message> look_up(std::string path, bool is_stale) override;
  Task<Message> describe(std::string path) override;
  Message read(const Message& request) override;
  Task<Message> remove(std::string path) override;
  Task<Message> give_up(Message request) override;
  Task<int> share(std::string directory, std::vector<std::string>* names) override;
  Listing list(const std::string& directory) override;
  Task<Message> settle(std::string directory, bool is_taker) override;
  void beware_of_writers() override { table_.header().peers.has_unknown_writers = true; }
  Task<int> flush(Extent extent) override;
  Task<int> show(std::string directory, Listing listing, bool is_stale) override;
  uint64_t version_of_copy(const std::string& path) override;
  bool begin_copy(const std::string& path, const FileStatus& status) override { return copies_.begin(path, status); }
  bool write_copy(const std::string& path, int64_t offset, std::string_view bytes) override {
    return copies_.write(path, offset, bytes);
  }
  void end_copy(const std::string& path, bool is_whole) override { copies_.end(path, is_whole); }
  void reserve_copy(const std::string& path, bool is_reserved) override;
  Task<int> install_copy(std::string path, FileStatus status, bool is_truncated) override;
  void keep_inode_number(const std::string& path, const FileStatus& told) override;
  std::vector<std::string> scratch() override;
  bool answer_for_scratch(const std::string& path, bool answers) override;

 private:
  static void unmark_entry(view::Transaction& tx, view::Ref<view::Entry> ref);
  Message reply_for_base(view::Handle<view::Entry> entry);
  Task<> wait_for_name_locks(view::Handle<view::Entry> entry);
  Task<int> leave_to_base(view::Handle<view::Entry> entry);
  std::optional<FileStatus> let_go(view::Handle<view::Entry> entry, const Message& request);

  view::Table& table_;
  mover::Loop& loop_;
  Copies copies_{table_};
  Pins pins_{table_, loop_};
};

}  // namespace sea::peers
