#include "uring_flusher/encode/narrowing.h"

#include <bit>
#include <cmath>
#include <optional>

#include "support/path.h"

namespace sea::mover {
namespace {

constexpr off_t kValuesAtOnce = 512 << 10;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kRoundsToInfinity = 0x477ff000;  // 65,520
constexpr uint32_t kSmallestNormalHalf = 0x38800000;
constexpr uint32_t kExponentShift = (127 - 15) << 23;

// For one that is finite, and without its sign.
float value_of_half(uint16_t half) {
  return half < 0x400 ? static_cast<float>(half) * 0x1p-24F
                      : std::bit_cast<float>((uint32_t{half} << 13) + kExponentShift);
}

bool read_values(int fd, const NarrowedArray& array, off_t first, std::vector<uint32_t>& values) {
  values.resize(std::min(kValuesAtOnce, array.count - first));
  const long size = static_cast<long>(values.size() * 4);
  if (sys::call(SYS_pread64, fd, values.data(), size, array.header.size() + first * 4) != size) return false;
  if (array.swapped)
    std::ranges::transform(values, values.begin(), [](uint32_t each) { return __builtin_bswap32(each); });
  return true;
}

// Where the value of a key starts, in the Python dictionary that a header holds.
size_t value_of_key(const std::string& header, const std::string& key) {
  const size_t at = std::min(header.find("'" + key + "'"), header.find('"' + key + '"'));
  return at == std::string::npos ? header.size()
                                 : std::min(header.find_first_not_of(" :", at + key.size() + 2), header.size());
}

std::optional<off_t> count_in(const std::string& header) {
  std::string_view shape = after(header, value_of_key(header, "shape"));
  if (!shape.starts_with('(') || shape.find(')') == std::string_view::npos) return {};
  shape = shape.substr(0, shape.find(')'));
  off_t count = 1;
  for (size_t digit = 0; (digit = shape.find_first_of("0123456789")) != std::string_view::npos;) {
    shape.remove_prefix(digit);
    if (__builtin_mul_overflow(count, take_number(shape), &count)) return {};
  }
  return count;
}

// Returns an objection, or nothing.
std::string read_header(int fd, off_t size, NarrowedArray& array) {
  constexpr off_t kLongestHeader = 64 << 10;
  std::string& header = array.header;
  header.resize(kLongestHeader);
  header.resize(std::max(sys::call(SYS_pread64, fd, header.data(), header.size(), 0), 0L));
  if (header.size() < 12 || !header.starts_with("\x93NUMPY") || header[6] < 1 || header[6] > 3)
    return "it is not a NumPy array";
  const size_t length_bytes = header[6] == 1 ? 2 : 4;
  size_t length = 8 + length_bytes;
  for (size_t index = 0; index < length_bytes; ++index)
    length += size_t{static_cast<uint8_t>(header[8 + index])} << (8 * index);
  if (length > header.size()) return "its header is cut short, or longer than 64 KiB";
  header.resize(length);
  const size_t type_at = value_of_key(header, "descr");
  const std::string type = header.substr(type_at, 5);
  if (type.size() < 5 || type[0] != type[4] || (type.substr(1, 3) != "<f4" && type.substr(1, 3) != ">f4"))
    return "it is not an array of float32";
  const off_t data = size - static_cast<off_t>(length);
  if (data % 4 != 0 || count_in(header) != data / 4) return "its size is not what its header says";
  array.count = data / 4;
  array.swapped = (type[1] == '<') != (std::endian::native == std::endian::little);
  header[type_at + 3] = '2';
  return {};
}

}  // namespace

uint16_t half_from(uint32_t single) {
  const uint32_t magnitude = single & ~(1U << 31);
  uint32_t half = 0;
  if (magnitude > kInfinity) {
    half = 0x7c00 | std::max(magnitude >> 13 & 0x3ff, 1U);
  } else if (magnitude >= kRoundsToInfinity) {
    half = 0x7c00;
  } else if (magnitude >= kSmallestNormalHalf) {
    half = (magnitude - kExponentShift + 0xfff + (magnitude >> 13 & 1)) >> 13;
  } else {
    // Floats just above one half are as far apart as the smallest halves, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  }
  return static_cast<uint16_t>(half | (single >> 16 & 0x8000));
}

NarrowedArray NarrowedArray::of(int fd, off_t size) {
  NarrowedArray array;
  array.objection = read_header(fd, size, array);
  uint32_t largest = 0;
  float largest_error = 0;
  std::vector<uint32_t> values;
  for (off_t first = 0; first < array.count && array.objection.empty(); first += kValuesAtOnce) {
    if (!read_values(fd, array, first, values)) array.objection = "it could not be read whole";
    for (const uint32_t value : values) {
      const uint32_t magnitude = value & ~(1U << 31);
      if (magnitude >= kInfinity) continue;
      largest = std::max(largest, magnitude);
      largest_error =
          std::max(largest_error, std::abs(std::bit_cast<float>(magnitude) - value_of_half(half_from(magnitude))));
    }
    if (largest >= kRoundsToInfinity)
      array.objection = "it has values that do not fit in float16, whose largest is 65,504";
  }
  if (array.objection.empty() && largest < kSmallestNormalHalf && largest_error > 0)
    array.objection = "its values do not fit in float16: all are below 6.1e-05, and would lose most of their digits";
  array.largest_error = largest_error;
  return array;
}

Task<StepResult> write_narrowed(Loop& loop, const NarrowedArray& array, int from, int to, FunctionRef<bool()> wanted) {
  constexpr size_t kPiecesAtOnce = 4;
  constexpr size_t kPiecesToASync = 64;
  StepResult failure;
  auto write_piece = [&](size_t index) -> Task<> {
    if (!failure.failed() && !wanted()) failure = {-ECANCELED, "copy"};
    if (failure.failed()) co_return {};
    const off_t first = static_cast<off_t>(index) * kValuesAtOnce;
    std::string bytes = index == 0 ? array.header : "";
    StepResult step{0, "narrow"};
    step.result = co_await loop.call_locally("narrow", [&] {
      std::vector<uint32_t> values;
      if (!read_values(from, array, first, values)) return -ECANCELED;
      std::vector<uint16_t> halves(values.size());
      std::ranges::transform(values, halves.begin(), [&](uint32_t value) {
        return array.swapped ? __builtin_bswap16(half_from(value)) : half_from(value);
      });
      bytes.append(reinterpret_cast<const char*>(halves.data()), 2 * halves.size());
      return 0;
    });
    if (!step.failed())
      step =
          co_await write_whole(loop, to, bytes, index == 0 ? 0 : static_cast<off_t>(array.header.size()) + 2 * first);
    if (!step.failed() && index % kPiecesToASync == kPiecesToASync - 1) {
      const long synced = co_await loop.sync(to);
      step = {excuse_unsupported_sync(synced), "sync"};
    }
    if (step.failed()) failure = step;
    co_return {};
  };
  const size_t pieces = std::max<off_t>((array.count + kValuesAtOnce - 1) / kValuesAtOnce, 1);
  co_await in_parallel(pieces, kPiecesAtOnce, write_piece);
  co_return failure;
}

}  // namespace sea::mover
