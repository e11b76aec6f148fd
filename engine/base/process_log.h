#pragma once

#include "engine/base/logger.h"

namespace xlfs {

// From now on no logger of this process writes a message below `level`, whatever its own level is.
// Thread-safe.
void set_process_log_level(Logger::Level level);

}  // namespace xlfs
