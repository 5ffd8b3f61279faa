// Fetching a pretrained model and adapting it. Everything here throws Refusal.
#pragma once

#include "model/blend.h"
#include "model/split.h"

namespace sea::model {

inline constexpr const char* kDefaultModel = "Qwen/Qwen2.5-Coder-0.5B";

// By name from Hugging Face, or from a folder. What was trained from the model before it is removed.
void fetch(const Directory& directory, const std::string& name);
// Nothing if no model was fetched.
std::optional<std::string> fetched_name(const Directory& directory);

struct TrainingOptions {
  std::string split = "time";
  std::string device = "auto";
  size_t epochs = 4;
  size_t tokens = 128;
};

struct Trained {
  std::string split;
  size_t tokens = 0;
  size_t tasks = 0;
  ForEachNeed<Share> shares;

  static Trained read(const Path& folder);
};

// The model is then unused until it has been evaluated.
Trained train(const Directory& directory, Tasks tasks, const TrainingOptions& options);

// What the weights in `folder`, and this output layer, make of each task.
std::vector<Levels> levels_by_model(const Path& folder, const Path& layer, size_t tokens, const Tasks& tasks);

}  // namespace sea::model
