#include "trace/format/encoding.h"

#include <algorithm>

namespace sea::trace {
namespace {

// Keeps sums of what a damaged trace says from overflowing. It is 36 years, or an exbibyte.
constexpr uint64_t kLargestSigned = uint64_t{1} << 60;
constexpr size_t kLongestList = 1 << 17;

template <class Value>
concept Record = requires(Value value) {
  value.fields();
};

void put_number(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

template <class Value>
void put(Value& value, std::string& out) {
  if constexpr (Record<Value>) {
    std::apply([&](auto&... field) { (put(field, out), ...); }, value.fields());
  } else if constexpr (std::is_same_v<Value, std::string>) {
    put_number(value.size(), out);
    out += value;
  } else if constexpr (std::is_class_v<Value>) {
    put_number(std::min(value.size(), kLongestList), out);
    for (size_t index = 0; index < std::min(value.size(), kLongestList); ++index) put(value[index], out);
  } else if constexpr (std::is_signed_v<Value>) {
    put_number(static_cast<uint64_t>(std::max<Value>(value, 0)), out);
  } else {
    put_number(static_cast<uint64_t>(value), out);
  }
}

bool take_number(std::string_view& bytes, uint64_t& number) {
  number = 0;
  for (size_t index = 0; index < std::min<size_t>(bytes.size(), 10); ++index) {
    const auto byte = static_cast<unsigned char>(bytes[index]);
    number |= uint64_t{byte & 0x7fU} << (7 * index);
    if (byte < 0x80) return bytes.remove_prefix(index + 1), true;
  }
  return false;
}

template <class Value>
bool take(std::string_view& bytes, Value& value) {
  if constexpr (Record<Value>) {
    return std::apply([&](auto&... field) { return (take(bytes, field) && ...); }, value.fields());
  } else {
    uint64_t number = 0;
    if (!take_number(bytes, number)) return false;
    if constexpr (std::is_same_v<Value, std::string>) {
      if (number > bytes.size()) return false;
      value = bytes.substr(0, number);
      bytes.remove_prefix(number);
      return true;
    } else if constexpr (std::is_class_v<Value>) {
      if (number > std::min(bytes.size(), kLongestList)) return false;
      value.resize(number);
      return std::all_of(value.begin(), value.end(), [&](auto& item) { return take(bytes, item); });
    } else if constexpr (std::is_enum_v<Value>) {
      value = static_cast<Value>(static_cast<std::underlying_type_t<Value>>(number));
      return true;
    } else {
      value = static_cast<Value>(number);
      return !std::is_signed_v<Value> || number <= kLargestSigned;
    }
  }
}

// An older writer leaves out the last fields, and a newer one adds some.
template <size_t Index = 0>
Decoded take_event(size_t type, std::string_view bytes, Event& event) {
  if constexpr (Index == std::variant_size_v<Event>) {
    return Decoded::unknown_event;
  } else {
    if (type != Index) return take_event<Index + 1>(type, bytes, event);
    const auto take_fields = [&](auto&... field) { return ((bytes.empty() || take(bytes, field)) && ...); };
    return std::apply(take_fields, event.emplace<Index>().fields()) ? Decoded::event : Decoded::damaged;
  }
}

}  // namespace

void encode(Event& event, std::string& out) {
  put_number(event.index(), out);
  const size_t start = out.size();
  std::visit([&](auto& record) { put(record, out); }, event);
  std::string length;
  put_number(out.size() - start, length);
  out.insert(start, length);
}

Decoded decode(std::string_view& bytes, Event& event) {
  constexpr size_t kLongestHead = 20;
  std::string_view rest = bytes;
  uint64_t type = 0;
  uint64_t length = 0;
  if (!take_number(rest, type) || !take_number(rest, length))
    return bytes.size() < kLongestHead ? Decoded::incomplete : Decoded::damaged;
  if (length > kLargestEvent) return Decoded::damaged;
  if (length > rest.size()) return Decoded::incomplete;
  const Decoded decoded = take_event(type, rest.substr(0, length), event);
  if (decoded != Decoded::damaged) bytes = rest.substr(length);
  return decoded;
}

}  // namespace sea::trace
