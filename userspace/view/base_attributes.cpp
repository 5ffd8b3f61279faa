#include "view/base_attributes.h"

#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>

#include "support/fd.h"
#include "support/pooled.h"
#include "view/resolve/default_acl.h"
#include "view/space.h"

namespace sea::view {
namespace {

struct AttributeHead {
  uint32_t previous;  // a position
  uint16_t name;      // an index in kBaseAttributes
  uint16_t size;
};
using AttributeValue = std::array<char, kLargestBaseAttribute>;

size_t attribute_index(std::string_view name) {
  return std::find(kBaseAttributes.begin(), kBaseAttributes.end(), name) - kBaseAttributes.begin();
}

// All user attributes share a slot, and so do the two POSIX ACLs.
std::atomic<Support>* support_slot(const Table& table, size_t base, std::string_view name) {
  auto& slots = table.header().attribute_support[base];
  static_assert(std::tuple_size_v<std::remove_reference_t<decltype(slots)>> == kBaseAttributes.size() + 2);
  if (starts_with(name, "user.")) return slots.data();
  if (is_posix_acl(name)) return &slots[1];
  return is_base_attribute(name) ? &slots[2 + attribute_index(name)] : nullptr;
}

Fd open_attributes(const Table& table, int flags) {
  TierPath path{table.directory()};
  path << kAttributesName;
  return Fd{sys::open(AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0600)};
}

// The base gives each new file one of these, and no user chooses it.
bool is_given_by_base(std::string_view name) {
  return name == "security.selinux" || name == "system.nfs4_sacl" || starts_with(name, "lustre.");
}

}  // namespace

bool is_base_attribute(std::string_view name) { return attribute_index(name) < kBaseAttributes.size(); }

bool is_posix_acl(std::string_view name) { return name == kAccessAcl || name == kDefaultAcl; }

std::optional<bool> base_supports(Table& table, Handle<Entry> entry, const char* attribute) {
  const size_t base = table.read([&] { return base_of(table, entry.ref); });
  std::atomic<Support>* support = support_slot(table, base, attribute);
  if (support == nullptr) return {};
  if (*support == Support::unknown) {
    const char* root = table[table.settings().bases[base].path].data();
    *support = sys::call(SYS_getxattr, root, attribute, nullptr, 0) == -EOPNOTSUPP ? Support::no : Support::yes;
  }
  return *support == Support::yes;
}

bool is_known_to_support(const Table& table, Ref<Entry> entry, const char* attribute) {
  const std::atomic<Support>* support = support_slot(table, base_of(table, entry), attribute);
  return support != nullptr && *support == Support::yes;
}

bool store_base_attribute(Table& table, uint32_t& position, std::string_view name, std::string_view value) {
  const auto size = static_cast<long>(sizeof(AttributeHead) + value.size());
  rlimit largest_file{};  // a write past it would kill the job
  sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &largest_file);
  if (value.size() > kLargestBaseAttribute || largest_file.rlim_cur < UINT32_MAX || room_in(table, 0) < size)
    return false;
  AttributeHead head{position, static_cast<uint16_t>(attribute_index(name)), static_cast<uint16_t>(value.size())};
  const std::array<iovec, 2> parts{{{&head, sizeof head}, {const_cast<char*>(value.data()), value.size()}}};
  const Fd file = open_attributes(table, O_WRONLY | O_APPEND | O_CREAT);
  if (!file || sys::seek(file.get(), 0, SEEK_END) > INT32_MAX ||
      sys::call(SYS_writev, file.get(), parts.data(), parts.size()) != size)
    return false;
  position = static_cast<uint32_t>(sys::seek(file.get(), 0, SEEK_CUR) - size + 1);
  Transaction{table}.edit_state().used[0] += size;
  return true;
}

bool for_each_base_attribute(const Table& table, uint32_t position,
                             FunctionRef<void(const char*, std::string_view)> visit) {
  if (position == 0) return true;
  const Fd file = open_attributes(table, O_RDONLY);
  const Pooled<AttributeValue> value;
  std::array<bool, kBaseAttributes.size()> seen{};
  for (AttributeHead head{}; position != 0; position = head.previous) {
    const size_t offset = position - 1;
    const bool is_whole =
        sys::call(SYS_pread64, file.get(), &head, sizeof head, offset) == sizeof head && head.previous < position &&
        head.name < seen.size() && head.size <= value->size() &&
        sys::call(SYS_pread64, file.get(), value->data(), head.size, offset + sizeof head) == head.size;
    if (!is_whole) return false;
    if (!std::exchange(seen[head.name], true)) visit(kBaseAttributes[head.name], {value->data(), head.size});
  }
  return true;
}

std::optional<uint32_t> copy_base_attributes(Table& table, const char* path) {
  std::array<char, 512> names;
  const long size = sys::call(SYS_llistxattr, path, names.data(), names.size());
  if (size < 0 && size != -EOPNOTSUPP) return {};
  uint32_t position = 0;
  for (long at = 0; at < size; at += static_cast<long>(strlen(&names[at])) + 1) {
    const char* name = &names[at];
    if (!is_base_attribute(name) && !is_given_by_base(name)) return {};
    if (!is_base_attribute(name)) continue;
    const Pooled<AttributeValue> value;
    const long length = sys::call(SYS_lgetxattr, path, name, value->data(), value->size());
    if (length == -ENODATA || length == -EOPNOTSUPP) continue;
    if (length < 0 || !store_base_attribute(table, position, name, {value->data(), static_cast<size_t>(length)}))
      return {};
  }
  return position;
}

}  // namespace sea::view
