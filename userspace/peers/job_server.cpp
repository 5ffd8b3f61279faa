#include "peers/job_server.h"

#include "peers/table_paths.h"
#include "support/log.h"
#include "support/pooled.h"
#include "support/text.h"

namespace sea::peers {
namespace {

using view::PeerRequest;
using view::PeerSlot;
using view::Whereabouts;

Whereabouts::Place place_for(Outcome outcome) {
  switch (outcome) {
    case Outcome::done:
    case Outcome::untouched:
      return Whereabouts::here;
    case Outcome::on_base:
      return Whereabouts::on_base;
    case Outcome::absent:
      return Whereabouts::nowhere;
    case Outcome::file:
      return Whereabouts::elsewhere;
    default:
      return Whereabouts::unknown;
  }
}

}  // namespace

void JobServer::take_requests() {
  view::PeerChannel& channel = table_.header().peers;
  for (size_t index = 0; index < channel.slots.size(); ++index) {
    PeerSlot& slot = channel.slots[index];
    if (slot.progress != PeerSlot::asked) continue;
    const view::Transaction lock{table_};
    slot.progress = PeerSlot::taken;
    loop_.spawn(serve(index, slot.ticket, slot.request, slot.name.data()));
  }
  if (channel.flush_wanted_as_of > channel.flushed_as_of && !std::exchange(is_flushing_, true))
    loop_.spawn(flush_for_mover());
}

Task<> JobServer::flush_for_mover() {
  view::PeerChannel& channel = table_.header().peers;
  while (channel.flush_wanted_as_of > channel.flushed_as_of) {
    const Nanoseconds started = sys::now();
    const Message reply = co_await node_.flush_all(Extent::replacements);
    if (reply.has_failed()) channel.has_flush_failed = true;
    channel.flushed_as_of = started;
  }
  is_flushing_ = false;
  co_return {};
}

Task<Message> JobServer::carry_out(PeerRequest request, std::string directory, std::string path) {
  Message seen = reply_with(request.seen.place == Whereabouts::elsewhere ? Outcome::file : Outcome::done);
  seen.node = request.seen.holder;
  seen.ticket = request.seen.ticket;
  seen.status = request.seen.status;
  switch (request.type) {
    case PeerRequest::look:
      return node_.look(std::move(path));
    case PeerRequest::take:
      return node_.take(std::move(path), request.purpose, seen);
    case PeerRequest::fetch:
      return node_.fetch(std::move(path), seen);
    case PeerRequest::remove:
      return node_.remove(std::move(path), seen);
    case PeerRequest::list:
      return node_.list(std::move(directory));
    default:
      return node_.flush_all(request.type == PeerRequest::flush ? Extent::replacements : Extent::scratch);
  }
}

Task<view::PeerReply> JobServer::fetch_input(PeerRequest request) {
  const Pooled<PathText> path;
  table_.read([&] { return view::path_of(table_, request.directory.ref, {}, view::From::root, *path), 0; });
  return inputs_.fetch(path->c_str(), request.seen.status, request.type == PeerRequest::input_if_read_through);
}

Task<view::PeerReply> JobServer::answer(PeerRequest request, std::string name) {
  const std::string directory = path_of(table_, request.directory);
  const std::string path = directory + '/' + name;
  Message result = reply_with_error(ENOENT);
  if (!directory.empty() || !request.directory) result = co_await carry_out(request, directory, path);

  view::PeerReply reply{-result.error, {place_for(result.outcome), result.node, result.ticket, result.status}};
  if (result.outcome == Outcome::own && request.type == PeerRequest::take) reply.pin = store_.pins().add(path);
  const Copies::Copy* copy = request.type == PeerRequest::fetch ? store_.copies().find(path) : nullptr;
  if (copy != nullptr && result.outcome == Outcome::file) reply.copy = copy->number, reply.tier = copy->tier;
  if (result.error == EBUSY && !std::exchange(has_explained_busy_, true)) {
    log::error("another node has " + printable(absolute_path(table_, path)) +
               " or a file in it open, and cannot move that to the base, as when it is mapped. Tasks that share such "
               "a file need a `direct` rule for it");
  }
  co_return reply;
}

Task<> JobServer::serve(size_t slot, uint32_t ticket, PeerRequest request, std::string name) {
  Task<view::PeerReply> work = request.is_for_input() ? fetch_input(request) : answer(request, name);
  const view::PeerReply reply = co_await work;
  PeerSlot& place = table_.header().peers.slots[slot];
  {
    const view::Transaction lock{table_};
    if (place.ticket == ticket && place.progress == PeerSlot::taken) {
      place.reply = reply;
      place.progress = PeerSlot::answered;
    }
  }
  sys::wake_all(place.progress);
  co_return {};
}

}  // namespace sea::peers
