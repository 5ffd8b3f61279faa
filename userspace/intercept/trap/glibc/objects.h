// For a processor that catches calls in the code: finds the program and the libraries that glibc has loaded.
#pragma once

namespace sea::trap {

// Those since the last call. False if one has calls that cannot be caught. It takes the dynamic loader's lock.
bool catch_in_new_objects();

}  // namespace sea::trap
