// Paths as bytes, without the heap and without anything that could throw.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace sea {

constexpr std::string_view before(std::string_view text, size_t end) { return {text.data(), end}; }
constexpr std::string_view after(std::string_view text, size_t start) {
  return {text.data() + start, text.size() - start};
}
constexpr bool starts_with(std::string_view text, std::string_view prefix) {
  return text.size() >= prefix.size() && before(text, prefix.size()) == prefix;
}

// Whether `path` is `directory` or lies below it. Both are canonical.
constexpr bool is_within(std::string_view path, std::string_view directory) {
  return starts_with(path, directory) && (path.size() == directory.size() || path[directory.size()] == '/');
}

constexpr std::string_view last_component(std::string_view path) { return after(path, path.rfind('/') + 1); }

// Numbered files such as "IM.0001" and "IM.0002" are of one kind, so a number is no suffix.
constexpr std::string_view suffix_of(std::string_view name) {
  const std::string_view suffix = after(name, std::min(name.rfind('.'), name.size()));
  return suffix.find_first_not_of(".0123456789") == std::string_view::npos ? "" : suffix;
}

// Takes the first component off `path`, with the slashes before it. Empty when none is left.
constexpr std::string_view take_component(std::string_view& path) {
  size_t start = 0;
  while (start < path.size() && path[start] == '/') ++start;
  size_t end = start;
  while (end < path.size() && path[end] != '/') ++end;
  const std::string_view name{path.data() + start, end - start};
  path = after(path, end);
  return name;
}

constexpr uint64_t hash_bytes(std::string_view bytes, uint64_t seed) {
  uint64_t hash = seed * 0x9e3779b97f4a7c15 + 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash ^ (hash >> 29);
}

// A string in a fixed buffer. What does not fit is never cut short: the whole is marked as overflowed.
template <size_t Capacity>
class Text {
 public:
  Text() { bytes_[0] = '\0'; }
  explicit Text(std::string_view text) : Text{} { *this << text; }

  Text& operator<<(std::string_view text) {
    if (text.size() >= Capacity - size_) {
      overflowed_ = true;
    } else if (!text.empty()) {
      std::memmove(&bytes_[size_], text.data(), text.size());
      resize(size_ + text.size());
    }
    return *this;
  }
  Text& number(uint64_t value, unsigned radix = 10, size_t width = 1) {
    std::array<char, 20> digits{};
    size_t first = digits.size();
    for (; value != 0 || digits.size() - first < width; value /= radix) {
      digits[--first] = "0123456789abcdef"[value % radix];
    }
    return *this << std::string_view{&digits[first], digits.size() - first};
  }
  void resize(size_t size) { bytes_[size_ = size] = '\0'; }
  void clear() {
    resize(0);
    overflowed_ = false;
  }

  [[nodiscard]] char* data() { return bytes_.data(); }
  [[nodiscard]] const char* c_str() const { return bytes_.data(); }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool overflowed() const { return overflowed_; }
  static constexpr size_t capacity() { return Capacity; }

 private:
  size_t size_ = 0;
  bool overflowed_ = false;
  std::array<char, Capacity> bytes_;
};

using PathText = Text<PATH_MAX>;
using NameText = Text<NAME_MAX + 1>;

// The name under which the kernel shows one of this process's descriptors.
inline Text<32> descriptor_path(int fd) {
  Text<32> path{"/proc/self/fd/"};
  path.number(fd);
  return path;
}

// Takes the digits off the front of `text`.
constexpr uint64_t take_number(std::string_view& text, unsigned radix = 10) {
  uint64_t value = 0;
  for (; !text.empty(); text = after(text, 1)) {
    const char c = text[0];
    const unsigned digit = c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : radix;
    if (digit >= radix) break;
    value = value * radix + digit;
  }
  return value;
}

// A path as the *at system calls take it.
struct At {
  int dir;
  const char* path;
};

}  // namespace sea
