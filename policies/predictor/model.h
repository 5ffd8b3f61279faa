// What is known of a job before and after it runs, and what a model of its needs has to offer.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace sea::predictor {

// All that a model keeps of a script's text.
using Sketch = std::array<uint64_t, 8>;

// This and Run are stored in the history as they are: a change needs a new version of its format.
struct Task {
  uint64_t identity = 0;  // the script with its program and arguments
  uint64_t program = 0;
  Sketch sketch{};
  int64_t input_bytes = 0;
  int64_t requested_memory = 0;  // 0 if it is not known, like the next two
  int64_t requested_cpus = 0;
  int64_t requested_seconds = 0;

  // A job that was imported without its script stands for any job of its program.
  [[nodiscard]] bool is_only_a_name() const { return sketch == Sketch{}; }
};

// Sizes are reckoned as powers of two, since being out by half matters equally at any size.
struct Guess {
  double level = 0;
  double doubt = 0;  // by how much the truth is likely to be above `level`; 0 if no guess was made
};

// What was expected of a run before it started. Later predictions learn their gate and their bounds from it.
struct Forecast {
  Guess given;
  double by_model = 0;
  double by_history = 0;
  double reliability = 0;  // of that history; 0 unless both had a say
};

inline constexpr int64_t kUnknown = -1;

// What is predicted.
enum Need : uint8_t { kMemory, kFootprint, kTime };
inline constexpr std::array kNeeds{kMemory, kFootprint, kTime};

struct Run {
  Task task;
  int64_t ended_at = 0;  // seconds since the epoch
  int64_t status = 0;
  int64_t peak_memory = 0;  // like the next three, it may be kUnknown
  int64_t footprint = 0;
  int64_t peak_gpu_memory = kUnknown;
  int64_t microseconds = kUnknown;  // a second then counts as a mebibyte does
  std::array<Forecast, kNeeds.size()> forecasts{};

  [[nodiscard]] int64_t amount(Need need) const { return std::array{peak_memory, footprint, microseconds}[need]; }
};

// Oldest first. The runs stay where they are, since copying a full history takes longer than most predictions.
using Past = std::span<const Run* const>;

inline constexpr int64_t kSmallestSize = 1 << 20;
inline double level_of(int64_t bytes) { return std::log2(static_cast<double>(std::max(bytes, kSmallestSize))); }
inline int64_t bytes_at(double level) { return std::llround(std::exp2(std::clamp(level, 0.0, 60.0))); }

struct Guesses {
  Guess memory;
  Guess footprint;
  size_t similar_runs = 0;
  Guess time;
  bool resembles_nothing = false;  // so the guesses are only what jobs in general need

  [[nodiscard]] Guess of(Need need) const { return std::array{memory, footprint, time}[need]; }
};

// A model that embeds code can take this place, if it quantises its vectors to a sketch.
class Model {
 public:
  virtual ~Model() = default;
  [[nodiscard]] virtual Sketch sketch(std::string_view script) const = 0;
  // Nothing if `past` holds no run that succeeded.
  [[nodiscard]] virtual std::optional<Guesses> guess(const Task& task, Past past) const = 0;
};

// Answers from the runs that are most like the task, scaled by how they grew with their inputs.
const Model& nearest_neighbours();

}  // namespace sea::predictor
