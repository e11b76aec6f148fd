#pragma once

#include <sys/types.h>

namespace xlfs {

// Which signals end a call's wait. Others, such as a timer's, never do: programs expect no EINTR
// from a disk.
enum class Patience {
  // Only one that ends the process.
  kUntilKilled,
  // Also SIGINT, SIGTERM and SIGQUIT where the program handles them.
  kUntilAskedToStop,
};

// Whether /proc shows threads under the numbers by which the kernel names callers.
bool can_see_threads();

// Whether such a signal awaits this thread. False if that cannot be found out, as for a caller
// outside the daemon's PID namespace: a call that goes on harms nobody, and one that fails may.
bool has_given_up(pid_t thread, Patience patience);

}  // namespace xlfs
