#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Gives "" if the variable is not set.
std::string environment_variable(const std::string& name);
// All of them, each as NAME=VALUE.
std::vector<std::string> whole_environment();

// This user's directories for caches and for state, unless an option names others. The paths are
// resolved, and need not exist.
Result<std::string> usual_cache_directory();
Result<std::string> usual_state_directory();

// Makes this process trust the authorities in that file. Call it before any thread starts.
Result<void> trust_bundle(const std::string& path);

}  // namespace xlfs
