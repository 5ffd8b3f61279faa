#include "policies/predictor/sketch.h"

#include <bit>
#include <cctype>
#include <set>

#include "policies/predictor/script.h"
#include "policies/predictor/shell.h"

namespace sea::predictor {
namespace {

// Some of a sketch's bits. Sketches are stored, so a change to these needs a new version of the history.
struct Part {
  size_t first;
  size_t count;

  constexpr void set(Sketch& sketch, uint64_t number) const {
    const size_t bit = first + number % count;
    sketch[bit / 64] |= uint64_t{1} << (bit % 64);
  }
  [[nodiscard]] constexpr bool has(const Sketch& sketch, uint64_t number) const {
    const size_t bit = first + number % count;
    return (sketch[bit / 64] >> (bit % 64) & 1) != 0;
  }
  [[nodiscard]] constexpr Sketch mask() const {
    Sketch bits{};
    for (size_t number = 0; number < count; ++number) set(bits, number);
    return bits;
  }
};
constexpr Part kWords{0, 256};
constexpr Part kSettings{256, 192};
constexpr Part kArguments{448, 56};
constexpr Part kLanguage{504, 8};
constexpr Sketch kWordsMask = kWords.mask();
constexpr Sketch kSettingsMask = kSettings.mask();
constexpr Sketch kArgumentsMask = kArguments.mask();
constexpr Sketch kLanguageMask = kLanguage.mask();

// The smallest fingerprints are a fair sample of a long script's words, and leave most of a part's bits clear.
class Sample {
 public:
  explicit Sample(Part part) : part_{part} {}
  void add(std::string_view word) {
    fingerprints_.insert(fingerprint(word));
    if (fingerprints_.size() > part_.count / 4) fingerprints_.erase(std::prev(fingerprints_.end()));
  }
  void mark_in(Sketch& sketch) const {
    for (const uint64_t each : fingerprints_) part_.set(sketch, each);
  }

 private:
  Part part_;
  std::set<uint64_t> fingerprints_;
};

// As "sort", "--threads", "8", "-Xmx4g" and "lr=0.1" are, and "reads.fq", "in/a" and "SRR42" are not.
bool is_setting(std::string_view word) {
  constexpr size_t kLongestUnit = 2;
  const std::string_view value = word.substr(word.find('=') + 1);
  const size_t digits = std::min(value.find_first_not_of("0123456789."), value.size());
  return (word.starts_with('-') && word.find_first_of("./") == std::string_view::npos) ||
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-") == std::string_view::npos ||
         (digits > 0 && value.size() <= digits + kLongestUnit);
}

// A language's runtime takes much the same memory before any script does.
struct Language {
  std::string_view program;
  std::string_view ending;
  std::string_view option;
  int64_t mebibytes;  // roughly, with its usual libraries
};
constexpr std::array<Language, kLanguage.count - 2> kLanguages{{{"matlab", ".m", "", 1024},
                                                                {"java", ".jar", "-xmx", 256},
                                                                {"julia", ".jl", "", 256},
                                                                {"rscript", ".r", "", 128},
                                                                {"python", ".py", "", 32},
                                                                {"perl", ".pl", "", 8}}};
constexpr int64_t kMebibytesOfSmallTools = 4;

constexpr size_t kNoLanguage = kLanguages.size();
constexpr size_t kSmallToolsAlone = kNoLanguage + 1;

// One of those two, or the place in kLanguages of the first language that the script names.
size_t language_of(std::string_view script) {
  if (runs_only_small_tools(script)) return kSmallToolsAlone;
  std::string names{script};
  std::ranges::transform(names, names.begin(), [](unsigned char c) {
    return static_cast<char>(std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' ? std::tolower(c) : ' ');
  });
  for (const std::string_view word : words_of(names)) {
    const auto* found = std::ranges::find_if(kLanguages, [&](const Language& language) {
      return word.substr(0, word.find_last_not_of("0123456789.") + 1) == language.program ||
             word.ends_with(language.ending) || (!language.option.empty() && word.starts_with(language.option));
    });
    if (found != kLanguages.end()) return found - kLanguages.begin();
  }
  return kNoLanguage;
}

}  // namespace

Sketch sketch_of(std::string_view script) {
  Sample words{kWords};
  Sample settings{kSettings};
  Sample arguments{kArguments};
  for (const std::string_view word : words_of(script)) {
    words.add(shape_of(word));
    if (is_setting(word)) settings.add(word);
  }
  for (const std::string_view word : arguments_in(script)) arguments.add(word);
  Sketch sketch{};
  for (const Sample* sample : {&words, &settings, &arguments}) sample->mark_in(sketch);
  kLanguage.set(sketch, language_of(script));
  return sketch;
}

Sketch with_words_alone(Sketch sketch) {
  std::ranges::transform(sketch, kWordsMask, sketch.begin(), std::bit_and{});
  return sketch;
}

bool is_of_small_tools(const Sketch& sketch) { return kLanguage.has(sketch, kSmallToolsAlone); }

bool may_share_language(const Sketch& first, const Sketch& second) {
  return (first.back() & second.back() & kLanguageMask.back()) != 0 || second == with_words_alone(second);
}

std::optional<int64_t> memory_of_language(const Sketch& sketch) {
  for (size_t place = 0; place < kLanguages.size(); ++place) {
    if (kLanguage.has(sketch, place)) return kLanguages[place].mebibytes << 20;
  }
  return is_of_small_tools(sketch) ? std::optional{kMebibytesOfSmallTools << 20} : std::nullopt;
}

Rarity::Rarity(Past past) {
  constexpr size_t kMostSampled = 1000;
  const size_t step = 1 + past.size() / kMostSampled;
  float sampled = 1;
  for (size_t index = 0; index < past.size(); index += step, ++sampled) {
    for (size_t word = 0; word < Sketch{}.size(); ++word) {
      for (uint64_t bits = past[index]->task.sketch[word]; bits != 0; bits &= bits - 1)
        ++weights_[word][std::countr_zero(bits)];
    }
  }
  for (auto& word : weights_) {
    for (float& weight : word) weight = std::log(1 + sampled / (1 + weight));
  }
}

Unlikeness Rarity::between(const Sketch& first, const Sketch& second) const {
  const double words = unlikeness(first, second, kWordsMask);
  if (first == with_words_alone(first) || second == with_words_alone(second)) return Unlikeness::throughout(words);
  return {words, unlikeness(first, second, kSettingsMask), unlikeness(first, second, kArgumentsMask),
          unlikeness(first, second, kLanguageMask)};
}

double Rarity::unlikeness(const Sketch& first, const Sketch& second, const Sketch& part) const {
  float shared = 0;
  float apart = 0;
  for (size_t word = 0; word < part.size(); ++word) {
    shared += sum(word, first[word] & second[word] & part[word]);
    apart += sum(word, (first[word] ^ second[word]) & part[word]);
  }
  return apart == 0 ? 0 : apart / (apart + shared);
}

float Rarity::sum(size_t word, uint64_t bits) const {
  float total = 0;
  for (; bits != 0; bits &= bits - 1) total += weights_[word][std::countr_zero(bits)];
  return total;
}

}  // namespace sea::predictor
