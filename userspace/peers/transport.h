// Carries messages between the nodes, over ZeroMQ. CURVE encrypts them, and lets in only those who have the job's key.
// Without encryption, PLAIN takes that key as a password.
#pragma once

#include <string>
#include <vector>
#include <zmq.hpp>

#include "peers/protocol/message.h"

namespace sea::peers {

// Every node of a step uses the same pair of keys. This is its secret half, as text.
std::string make_secret();

class Transport {
 public:
  struct Received {
    std::string sender;  // for reply()
    zmq::message_t bytes;
  };

  // Listens at a free port of this address or interface. Throws zmq::error_t.
  Transport(const std::string& secret, const std::string& address, bool is_encrypted);

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

  // Before the nodes have numbers. The first gives nothing if no reply has come in that time.
  std::optional<std::string> ask(const std::string& endpoint, const std::string& bytes, Nanoseconds patience);
  void reply(const std::string& sender, const std::string& bytes);
  // By those two.
  [[nodiscard]] uint64_t messages_to_meet() const { return messages_to_meet_; }
  // Nothing if none has come in that time.
  std::optional<Received> receive(Nanoseconds patience = 0);

  // A connection is made when it is first needed.
  void number_nodes(NodeId self, std::vector<std::string> endpoints);
  void send(NodeId node, const std::string& bytes);
  // When one of these is readable, note_readable() is due. So is receive() then, and after each send().
  [[nodiscard]] std::array<int, 2> descriptors() const;
  void note_readable(size_t descriptor) { may_have_mail_[descriptor] = true; }
  // Lets in, or turns away, those who have connected. It is due when the gate is readable, unless receive() is waiting.
  void admit();
  [[nodiscard]] int gate() const { return gate_.get(zmq::sockopt::fd); }

 private:
  enum class Route : uint8_t { none, theirs, ours };
  enum Side : uint8_t { outgoing, incoming };

  zmq::socket_t& socket_of(Side side) { return side == incoming ? incoming_ : outgoing_; }
  void send_to(Side side, const std::string& route, const std::string& bytes);
  zmq::socket_t make_socket(zmq::socket_type type);
  void act_as_client(zmq::socket_t& socket) const;
  [[nodiscard]] bool has_our_key(const std::vector<zmq::message_t>& request) const;

  std::string secret_;
  bool is_encrypted_;
  std::string public_key_;
  zmq::context_t context_;
  zmq::socket_t gate_;  // ZeroMQ asks it whether a peer's key may enter
  zmq::socket_t incoming_;
  zmq::socket_t outgoing_;
  std::string endpoint_;
  std::vector<std::string> endpoints_;
  std::vector<Route> routes_;
  uint64_t messages_to_meet_ = 0;
  // For each Side. Asking a socket that has nothing costs two system calls.
  std::array<bool, 2> may_have_mail_{true, true};
};

}  // namespace sea::peers
