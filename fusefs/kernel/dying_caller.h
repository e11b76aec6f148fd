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

// Whether such a signal awaits this thread. Also true if that cannot be found out.
bool has_given_up(pid_t thread, Patience patience);

}  // namespace xlfs
