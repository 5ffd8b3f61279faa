// Where the code model is kept, and its stored files. docs/model.md describes them.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "support/function_ref.h"

namespace sea::model {

using Path = std::filesystem::path;

class Directory {
 public:
  // SEA_MODEL, or else beside the history. Throws Refusal if the environment names no place.
  static Directory of_user();

  [[nodiscard]] const Path& path() const { return path_; }
  // A later version of the format gets other names, and this one leaves those alone.
  [[nodiscard]] Path pretrained() const { return path_ / "pretrained-v1"; }
  [[nodiscard]] Path trained() const { return path_ / "trained-v1"; }
  [[nodiscard]] Path evaluation() const { return trained() / "evaluation.json"; }

  // Runs `change` as the only one that changes the directory, which it makes if need be. Throws Refusal.
  void exclusively(FunctionRef<void()> change) const;

 private:
  explicit Directory(Path path) : path_{std::move(path)} {}
  Path path_;
};

bool is_present(const Path& path);
// Has `fill` write a new folder, which takes the place of `folder` only if it does not throw.
void replace_folder(const Path& folder, FunctionRef<void(const Path&)> fill);
// Throws Refusal if the file cannot be read, or is not what `take` expects.
void read_stored(const Path& path, FunctionRef<void(const nlohmann::json&)> take);
void write_stored(const Path& path, const nlohmann::json& contents);

}  // namespace sea::model
