#include "peers/protocol/message.h"

#include <sys/stat.h>

#include <bit>
#include <charconv>
#include <climits>
#include <cstring>

namespace sea::peers {
namespace {

static_assert(std::endian::native == std::endian::little && std::has_unique_object_representations_v<Head>);

// The last byte is the version.
constexpr std::string_view kMark = "sea\1";
constexpr size_t kPathStart = kMark.size() + sizeof(Head) + sizeof(uint32_t);
constexpr int kLargestError = 4095;

bool is_path(std::string_view path, size_t bases) {
  size_t base = 0;
  const std::string_view first = path.substr(0, path.find('/'));
  std::from_chars(first.data(), first.data() + first.size(), base);
  if (base >= bases || first != std::to_string(base)) return false;
  for (path.remove_prefix(first.size()); !path.empty();) {
    const std::string_view name = path.substr(1, path.find('/', 1) - 1);
    if (!is_name(name)) return false;
    path.remove_prefix(name.size() + 1);
  }
  return true;
}

bool has_right_path(const Message& message, size_t bases) {
  switch (message.type) {
    case Type::reply:
    case Type::working:
    case Type::beware_of_writers:
    case Type::flush:
    case Type::inherit:
    case Type::locate_input:
    case Type::read_input:
    case Type::leave:
      return message.path.empty();
    case Type::find_holders:
    case Type::claim:
    case Type::list:
    case Type::revoke:
      return is_path(message.path, bases);
    default:
      return is_path(message.path, bases) && !is_root(message.path);
  }
}

}  // namespace

Message request_for(Type type, std::string path, uint64_t ticket) {
  Message message;
  message.type = type;
  message.path = std::move(path);
  message.ticket = ticket;
  return message;
}

Message reply_with(Outcome outcome) {
  Message message;
  message.outcome = outcome;
  return message;
}

Message reply_with_error(int error) {
  Message message = reply_with(error != 0 ? Outcome::failed : Outcome::done);
  message.error = error;
  return message;
}

std::string encode(const Message& message) {
  const Head head = message;
  const auto path_size = static_cast<uint32_t>(message.path.size());
  std::string bytes{kMark};
  bytes.reserve(kPathStart + path_size + message.data.size());
  bytes.append(reinterpret_cast<const char*>(&head), sizeof head);
  bytes.append(reinterpret_cast<const char*>(&path_size), sizeof path_size);
  bytes.append(message.path).append(message.data);
  return bytes;
}

std::optional<Message> decode(std::string_view bytes, size_t nodes, size_t bases) {
  if (bytes.size() < kPathStart || !bytes.starts_with(kMark)) return {};
  Head head;
  uint32_t path_size = 0;
  std::memcpy(&head, bytes.data() + kMark.size(), sizeof head);
  std::memcpy(&path_size, bytes.data() + kMark.size() + sizeof head, sizeof path_size);
  bytes.remove_prefix(kPathStart);
  if (path_size > std::min(bytes.size(), kLongestPath) || bytes.size() - path_size > kMostData) return {};
  Message message{head, std::string{bytes.substr(0, path_size)}, std::string{bytes.substr(path_size)}};
  const bool is_sound = head.type <= Type::last && head.outcome <= Outcome::last && head.purpose <= Purpose::last &&
                        head.from < nodes && head.node < nodes && head.offset >= 0 && head.status.size >= 0 &&
                        message.has_failed() == (head.error != 0) && head.error >= 0 && head.error <= kLargestError &&
                        (head.outcome != Outcome::file || S_ISREG(head.status.mode)) && has_right_path(message, bases);
  return is_sound ? std::optional{std::move(message)} : std::nullopt;
}

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         name.find_first_of(std::string_view{"/\0", 2}) == std::string_view::npos;
}

void add_text(std::string& data, std::string_view text) { data.append(text).push_back('\0'); }

std::vector<std::string> texts_in(std::string_view data) {
  std::vector<std::string> texts;
  for (size_t end = 0; (end = data.find('\0')) != std::string_view::npos; data.remove_prefix(end + 1))
    texts.emplace_back(data.substr(0, end));
  return texts;
}

}  // namespace sea::peers
