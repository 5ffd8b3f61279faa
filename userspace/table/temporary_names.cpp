#include "table/temporary_names.h"

namespace sea::view {
namespace {

constexpr std::string_view kTemporaryPrefix = ".sea~";
constexpr size_t kTemporaryDigits = 16;

void append_checksum(NameText& name) { name.number(hash_bytes(name.view(), 0) & 0xffffff, 16, 6); }

}  // namespace

NameText temporary_name(uint64_t run_id, uint32_t serial) {
  NameText name{kTemporaryPrefix};
  name.number(run_id + serial, 16, kTemporaryDigits);
  append_checksum(name);
  return name;
}

bool is_temporary_name(std::string_view name) {
  constexpr size_t kStem = kTemporaryPrefix.size() + kTemporaryDigits;
  if (name.size() <= kStem || !starts_with(name, kTemporaryPrefix)) return false;
  NameText expected{before(name, kStem)};
  append_checksum(expected);
  return expected.view() == name;
}

}  // namespace sea::view
