// A node's table and tiers, as far as the protocol can tell. Each step that would wait takes a random time.
#pragma once

#include "world.h"

namespace sea::peers::simulation {

class ModelStore final : public Store {
 public:
  explicit ModelStore(World& world) : world_{world} {}

  [[nodiscard]] Thing seen_at(const std::string& path) const {
    return is_root(path) ? Thing{Thing::directory} : thing_at(local.contains(path) ? local : world_.base, path);
  }
  [[nodiscard]] bool holds(const std::string& path) {
    return sharing_of(path) == Sharing::unknown && (marks_.contains(path) || is_private(directory_of(path)));
  }
  // Flushes and evicts what is at the path or below it.
  void send_to_base(const std::string& top, bool with_scratch = true);

  Sharing sharing_of(const std::string& directory) override {
    return sharing_.contains(directory) ? sharing_[directory] : Sharing::unknown;
  }
  void set_sharing(const std::string& directory, Sharing sharing) override {
    if (seen_at(directory).kind == Thing::directory) sharing_[directory] = sharing, marks_.erase(directory);
    // A real table would go on showing it, and the job would make files in it.
    if (last_found_[directory] == Thing::directory && seen_at(directory).kind != Thing::directory)
      world_.faults.push_back("a directory that has gone is taken for shared: " + directory);
  }
  bool is_private(const std::string& directory) override {
    return !is_root(directory) && seen_at(directory).kind == Thing::directory && holds(directory);
  }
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
  void beware_of_writers() override {}
  Task<int> flush(Extent extent) override { co_return send_to_base("0", extent == Extent::scratch), 0; }
  Task<int> show(std::string directory, Listing listing, bool is_stale) override;
  uint64_t version_of_copy(const std::string& path) override { return copies[path]; }
  bool begin_copy(const std::string& path, const FileStatus&) override {
    return copies[path] = 0, world_.below(8) != 0;
  }
  bool write_copy(const std::string& path, int64_t, std::string_view bytes) override {
    return copies[path] = std::stoull(std::string{bytes}), true;
  }
  void end_copy(const std::string&, bool) override {}
  void reserve_copy(const std::string&, bool) override {}
  Task<int> install_copy(std::string path, FileStatus status, bool is_truncated) override;
  void keep_inode_number(const std::string&, const FileStatus&) override {}
  std::vector<std::string> scratch() override;
  bool answer_for_scratch(const std::string&, bool) override { return false; }

  Tree local;  // Thing::none is a tombstone
  std::map<std::string, uint64_t> copies;
  std::map<std::string, Listing> shown;
  std::multiset<std::string> pins;
  uint64_t unmarkings = 0;
  bool is_over = false;

 private:
  [[nodiscard]] Message description(const std::string& path) const;
  Task<> wait_for_job(std::string path);

  World& world_;
  std::set<std::string> marks_;
  std::map<std::string, Thing::Kind> last_found_;  // by look_up()
  std::map<std::string, Sharing> sharing_;
};

}  // namespace sea::peers::simulation
