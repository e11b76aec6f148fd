#pragma once

#include <sys/types.h>

namespace xlfs {

// Whether a fatal signal awaits this thread. Also true if that cannot be found out.
bool is_dying(pid_t thread);

}  // namespace xlfs
