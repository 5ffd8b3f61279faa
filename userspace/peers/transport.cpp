#include "peers/transport.h"

#include <zmq_addon.hpp>

namespace sea::peers {
namespace {

constexpr size_t kKeyText = 40;
constexpr size_t kKeyBytes = 32;
// CURVE's own bytes count towards the limit.
constexpr int64_t kLargestFrame = kLargestMessage + 64;
constexpr int kLingerMilliseconds = 200;

std::string route_to(NodeId node) { return "n" + std::to_string(node); }

std::chrono::milliseconds in_milliseconds(Nanoseconds time) {
  return std::chrono::milliseconds{(std::max<Nanoseconds>(time, 0) + kMillisecond - 1) / kMillisecond};
}

std::vector<zmq::message_t> take_parts(zmq::socket_t& socket) {
  std::vector<zmq::message_t> parts;
  static_cast<void>(zmq::recv_multipart(socket, std::back_inserter(parts), zmq::recv_flags::dontwait));
  return parts;
}

}  // namespace

std::string make_secret() {
  std::array<char, kKeyText + 1> public_key{};
  std::array<char, kKeyText + 1> secret{};
  if (zmq_curve_keypair(public_key.data(), secret.data()) != 0) throw zmq::error_t{};
  return secret.data();
}

Transport::Transport(const std::string& secret, const std::string& address, bool is_encrypted)
    : secret_{secret},
      is_encrypted_{is_encrypted},
      gate_{make_socket(zmq::socket_type::rep)},
      incoming_{make_socket(zmq::socket_type::router)},
      outgoing_{make_socket(zmq::socket_type::router)} {
  std::array<char, kKeyText + 1> public_key{};
  if (secret.size() != kKeyText || zmq_curve_public(public_key.data(), secret.c_str()) != 0) throw zmq::error_t{EINVAL};
  public_key_ = public_key.data();
  gate_.bind("inproc://zeromq.zap.01");
  if (is_encrypted) {
    incoming_.set(zmq::sockopt::curve_server, true);
    incoming_.set(zmq::sockopt::curve_secretkey, secret);
  } else {
    incoming_.set(zmq::sockopt::plain_server, 1);
  }
  incoming_.set(zmq::sockopt::zap_domain, "sea");
  incoming_.set(zmq::sockopt::router_handover, true);
  incoming_.set(zmq::sockopt::backlog, 4096);
  incoming_.set(zmq::sockopt::ipv6, address.starts_with('['));
  incoming_.bind("tcp://" + address + ":*");
  endpoint_ = incoming_.get(zmq::sockopt::last_endpoint);
  act_as_client(outgoing_);
}

zmq::socket_t Transport::make_socket(zmq::socket_type type) {
  zmq::socket_t socket{context_, type};
  socket.set(zmq::sockopt::linger, kLingerMilliseconds);
  socket.set(zmq::sockopt::maxmsgsize, kLargestFrame);
  return socket;
}

void Transport::act_as_client(zmq::socket_t& socket) const {
  if (is_encrypted_) {
    socket.set(zmq::sockopt::curve_serverkey, public_key_);
    socket.set(zmq::sockopt::curve_publickey, public_key_);
    socket.set(zmq::sockopt::curve_secretkey, secret_);
  } else {
    socket.set(zmq::sockopt::plain_username, "sea");
    socket.set(zmq::sockopt::plain_password, secret_);
  }
  socket.set(zmq::sockopt::ipv6, endpoint_.starts_with("tcp://["));
}

// The parts of a request, and of its reply, are those of ZeroMQ's RFC 27. The last is a public key or a password.
bool Transport::has_our_key(const std::vector<zmq::message_t>& request) const {
  constexpr size_t kPartsBeforeKeys = 6;
  if (request.size() != kPartsBeforeKeys + (is_encrypted_ ? 1 : 2)) return false;
  std::array<uint8_t, kKeyBytes> key{};
  zmq_z85_decode(key.data(), public_key_.c_str());
  return request.back() == (is_encrypted_ ? zmq::message_t{key.data(), key.size()} : zmq::message_t{secret_});
}

void Transport::admit() {
  for (std::vector<zmq::message_t> request; !(request = take_parts(gate_)).empty();) {
    const bool is_ours = has_our_key(request);
    const std::array<zmq::const_buffer, 6> reply{zmq::str_buffer("1.0"),
                                                 zmq::buffer(request[1].data(), request[1].size()),
                                                 is_ours ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    static_cast<void>(zmq::send_multipart(gate_, reply));
  }
}

std::optional<std::string> Transport::ask(const std::string& endpoint, const std::string& bytes, Nanoseconds patience) {
  zmq::socket_t socket = make_socket(zmq::socket_type::dealer);
  act_as_client(socket);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::rcvtimeo, static_cast<int>(in_milliseconds(patience).count()));
  socket.connect(endpoint);
  ++messages_to_meet_;
  socket.send(zmq::buffer(bytes), zmq::send_flags::dontwait);
  zmq::message_t reply;
  return socket.recv(reply) ? std::optional{reply.to_string()} : std::nullopt;
}

void Transport::send_to(Side side, const std::string& route, const std::string& bytes) {
  const std::array parts{zmq::buffer(route), zmq::buffer(bytes)};
  static_cast<void>(zmq::send_multipart(socket_of(side), parts, zmq::send_flags::dontwait));
  // Any use of a socket can swallow the signal that its descriptor would have given.
  may_have_mail_[side] = true;
}

void Transport::reply(const std::string& sender, const std::string& bytes) {
  ++messages_to_meet_;
  send_to(incoming, sender, bytes);
}

std::optional<Transport::Received> Transport::receive(Nanoseconds patience) {
  for (const Nanoseconds end = sys::now() + patience;;) {
    if (patience > 0) admit(), may_have_mail_[incoming] = true;
    for (const Side side : {outgoing, incoming}) {
      while (may_have_mail_[side]) {
        std::vector<zmq::message_t> parts = take_parts(socket_of(side));
        may_have_mail_[side] = !parts.empty();
        if (parts.size() != 2) continue;
        std::string sender = parts[0].to_string();
        const auto node = static_cast<NodeId>(std::strtoul(sender.c_str() + 1, nullptr, 10));
        if (node < routes_.size() && routes_[node] == Route::none && sender == route_to(node))
          routes_[node] = Route::theirs;
        return Received{std::move(sender), std::move(parts[1])};
      }
    }
    if (patience == 0 || sys::now() >= end) return {};
    std::array<zmq::pollitem_t, 2> watched{
        {{gate_.handle(), 0, ZMQ_POLLIN, 0}, {incoming_.handle(), 0, ZMQ_POLLIN, 0}}};
    zmq::poll(watched, in_milliseconds(end - sys::now()));
  }
}

void Transport::number_nodes(NodeId self, std::vector<std::string> endpoints) {
  endpoints_ = std::move(endpoints);
  routes_.assign(endpoints_.size(), Route::none);
  may_have_mail_.fill(true);
  outgoing_.set(zmq::sockopt::routing_id, route_to(self));
}

void Transport::send(NodeId node, const std::string& bytes) {
  if (routes_[node] == Route::none) {
    outgoing_.set(zmq::sockopt::connect_routing_id, route_to(node));
    outgoing_.connect(endpoints_[node]);
    routes_[node] = Route::ours;
  }
  send_to(routes_[node] == Route::ours ? outgoing : incoming, route_to(node), bytes);
}

std::array<int, 2> Transport::descriptors() const {
  return {outgoing_.get(zmq::sockopt::fd), incoming_.get(zmq::sockopt::fd)};
}

}  // namespace sea::peers
