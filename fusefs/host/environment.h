#pragma once

#include <string>

#include "engine/base/result.h"

namespace xlfs {

// "" if it is not set.
std::string environment_variable(const std::string& name);

// Where this user's xlfs keeps such files unless an option names a place. They are resolved, and
// need not exist.
Result<std::string> usual_cache_directory();
Result<std::string> usual_state_directory();

}  // namespace xlfs
