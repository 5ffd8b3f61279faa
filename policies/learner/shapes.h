// Cuts paths into the parts that stay from run to run and those that change, and groups the paths that are alike.
#pragma once

#include <span>

#include "policies/learner/observations.h"
#include "support/function_ref.h"

namespace sea::learner {

struct Token {
  enum Kind : uint8_t { word, mark, slash, number, random, variable };
  Kind kind;
  std::string_view text;
  const Parameter* parameter = nullptr;  // of a variable
};
using Tokens = std::span<const Token>;

std::vector<Token> tokenize(const Name& name, const Observations& seen);

// Where the last name of a path starts.
size_t start_of_name(Tokens path);
// Where a name's ending, such as ".nii.gz", starts. Its size if it has none.
size_t start_of_extension(Tokens name);

// A glob for just this text, but for its variables.
std::string exact_glob(Tokens tokens);
// One in which numbers and random words are wildcards.
std::string loose_glob(Tokens tokens);

// Names that differ only in their numbers and variables and, unless they are inputs, their random words.
struct Family {
  std::vector<const Name*> members;
  uint64_t weight = 0;

  [[nodiscard]] const Name& example() const { return *members.front(); }
};

// Heaviest first.
std::vector<Family> families_of(const Observations& seen, FunctionRef<bool(const Name&)> belongs);

// A few thousand names at most, from as many of the families as that allows.
std::vector<const Name*> sample_of(const std::vector<Family>& families);

}  // namespace sea::learner
