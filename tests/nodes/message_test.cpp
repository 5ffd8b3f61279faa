#include <random>

#include "../unit/catch.h"
#include "peers/protocol/holder.h"

namespace sea::peers {
namespace {

constexpr size_t kNodes = 4;
constexpr size_t kBases = 2;

bool is_accepted(const Message& message) { return decode(encode(message), kNodes, kBases).has_value(); }

TEST_CASE("a peer can name nothing outside the bases") {
  for (const char* path : {"0/a", "1/a/b", "0/..a", "0/\xff \n"}) CHECK(is_accepted(request_for(Type::read, path)));
  for (const char* path : {"", "0", "2/a", "/a", "00/a", "-1/a", "0/", "0//a", "0/.", "0/..", "0/a/../../b", "0a/b"})
    CHECK_FALSE(is_accepted(request_for(Type::read, path)));
  CHECK_FALSE(is_accepted(request_for(Type::read, std::string{"0/a\0b", 5})));
  CHECK_FALSE(is_accepted(request_for(Type::read, "0/" + std::string(256, 'a'))));
  std::string data;
  for (const char* name : {"..", "a/b", "", "good"}) add_listed(data, name, {Listed::file});
  CHECK(listing_in(data).size() == 1);
}

TEST_CASE("a message past the stated size is refused") {
  Message message;
  message.data.resize(kMostData);
  CHECK(is_accepted(message));
  message.data.push_back('x');
  CHECK_FALSE(is_accepted(message));
}

TEST_CASE("damaged bytes are refused, or are a message that is safe and reads back the same") {
  std::mt19937 random{1};
  size_t accepted = 0;
  for (int turn = 0; turn < 30'000; ++turn) {
    Message sample = request_for(static_cast<Type>(random() % 19), random() % 4 != 0 ? "1/dir/name" : "");
    add_listed(sample.data, "name", {Listed::file, 7});
    std::string bytes = encode(sample);
    for (unsigned damage = random() % 4; damage > 0 && !bytes.empty(); --damage) {
      const size_t at = random() % bytes.size();
      const unsigned how = random() % 8;
      if (how == 0) bytes.resize(at);
      if (how == 1) bytes.insert(at, "/..");
      if (how > 1) bytes[at] = static_cast<char>(how > 4 ? random() : random() % 3);
    }
    const std::optional<Message> message = decode(bytes, kNodes, kBases);
    if (!message) continue;
    ++accepted;
    const bool is_safe = encode(*message) == bytes && message->from < kNodes && message->node < kNodes &&
                         (message->path + '/').find("/../") == std::string::npos &&
                         !listing_in(message->data).contains("..");
    if (!is_safe) FAIL("turn " << turn);
  }
  CHECK((accepted > 3'000 && accepted < 27'000));
}

}  // namespace
}  // namespace sea::peers
