#include "table/peer_channel.h"

#include "support/signals_held.h"

namespace sea::view {

bool PeerChannel::is_served() {
  const SignalsHeld signals;
  if (!alive.try_lock()) return true;
  alive.unlock();
  return false;
}

}  // namespace sea::view
