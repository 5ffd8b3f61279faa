// What the nearest neighbours keep of a script's text, and how they compare two scripts by it.
#pragma once

#include "policies/predictor/model.h"

namespace sea::predictor {

// Of a text as normalised() gives it.
Sketch sketch_of(std::string_view script);
// For a sketch from version 1 or 2 of the history. Only its words mean what they do now.
Sketch with_words_alone(Sketch sketch);
// Whether its script runs only tools that seldom need much memory.
bool is_of_small_tools(const Sketch& sketch);
// So it is if the second does not say.
bool may_share_language(const Sketch& first, const Sketch& second);
// What a script in its language takes before it has done much. Nothing if it names none.
std::optional<int64_t> memory_of_language(const Sketch& sketch);

// Each from 0, for the same, to 1, for nothing in common.
struct Unlikeness {
  double words = 0;      // all of them, without their numbers
  double settings = 0;   // commands, options and numbers, but no file's or sample's name
  double arguments = 0;  // of the job's own command, which would be lost among the words of a long script
  double language = 0;

  static Unlikeness throughout(double value) { return {value, value, value, value}; }
};

// A word that few scripts have says more about those that do.
class Rarity {
 public:
  explicit Rarity(Past past);
  [[nodiscard]] Unlikeness between(const Sketch& first, const Sketch& second) const;

 private:
  [[nodiscard]] double unlikeness(const Sketch& first, const Sketch& second, const Sketch& part) const;
  [[nodiscard]] float sum(size_t word, uint64_t bits) const;

  std::array<std::array<float, 64>, Sketch{}.size()> weights_{};
};

}  // namespace sea::predictor
