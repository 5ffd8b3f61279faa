#pragma once

namespace sea::run {

// Whether systemd's RemoveIPC will delete this user's files in /dev/shm when their last login to this node ends.
// A batch job is no login, so it does not keep that from happening. SEA_SYSTEM_ROOT is put before systemd's paths.
bool logout_wipes_shared_memory();

}  // namespace sea::run
