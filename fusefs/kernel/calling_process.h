#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace xlfs {

// Which signals end a call's wait. Others, such as a timer's, never do: programs expect no EINTR
// from a disk.
enum class Patience {
  // Only a signal that ends the process.
  kUntilKilled,
  // Also SIGINT, SIGTERM and SIGQUIT where the program handles them.
  kUntilAskedToStop,
};

// The contents of /proc/PROCESS/FILE. Empty if the process has ended, or the file may not be read.
std::string read_process_file(std::string_view process, std::string_view file);

// Whether /proc shows threads under the numbers by which the kernel names callers.
bool can_see_threads();

// Whether a signal that ends the wait is pending for this thread. False if that cannot be found
// out, as for a caller outside the daemon's PID namespace, since waiting on is safer than failing.
bool has_given_up(pid_t thread, Patience patience);

// Gives a name for this thread's process that no later process will have, if its command line
// contains `text`. Gives "" if it does not, or if that cannot be found out.
std::string command_with(pid_t thread, std::string_view text);

// Whether this thread's program is updatedb, or was started by it, as findutils' starts find.
bool works_for_updatedb(pid_t thread);

}  // namespace xlfs
