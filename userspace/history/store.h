// A user's history on disk, which a thousand nodes may use at once through NFS.
//
// Invariant: a file never changes once it has its name. A run adds a file of its own. When there are many, one run
// writes them all into a new file and only then removes them, so a reader may see a record twice but never misses one.
#pragma once

#include <optional>

#include "history/record.h"
#include "support/error.h"
#include "support/function_ref.h"

namespace sea::history {

class Store {
 public:
  struct Contents {
    std::vector<Record> records;  // oldest first
    std::vector<std::string> files;
    std::vector<std::string> warnings;  // ready to show
  };

  explicit Store(std::string directory) : directory_{std::move(directory)} {}
  // Under XDG_STATE_HOME, or else HOME. Nothing if neither is set.
  static std::optional<Store> of_user();

  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] Contents read() const;
  // `has_damage` has the files rewritten, so that the warning is not given for ever.
  IoError add(const Record& record, bool has_damage = false) const;
  // Each takes the place of any record with its id.
  IoError add_all(std::vector<Record> records) const;
  // Removes these records, and what was learned of their scripts. Gives how many in `count`.
  IoError forget(FunctionRef<bool(const Record&)> unwanted, size_t& count) const;

  [[nodiscard]] std::string policy_path(uint64_t family) const;
  [[nodiscard]] std::string version_1_policy_path(uint64_t family) const;
  IoError keep_policy(uint64_t family, const std::string& text) const;
  [[nodiscard]] std::string startup_path(uint64_t family) const;
  IoError keep_startup(uint64_t family, const std::string& bytes) const;
  [[nodiscard]] std::string order_path(uint64_t family) const;
  IoError keep_order(uint64_t family, const std::string& text) const;
  // Only at the user's wish.
  [[nodiscard]] std::string script_path(uint64_t identity) const;
  IoError keep_script(uint64_t identity, const std::string& text) const;

 private:
  IoError put(const std::string& path, std::string_view bytes, bool durable) const;
  IoError replace(const Contents& contents) const;
  void tidy() const;
  void drop_scripts_but_for(const std::vector<Record>& records, int64_t kept_before) const;

  std::string directory_;
};

}  // namespace sea::history
