#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// The paths that "/data/d{1...4}" stands for, in MinIO's order: with several ranges the first
// varies fastest, and "{01...12}" keeps its zeros. Text without a range stands for itself.
Result<std::vector<std::string>> expand_drive_pattern(std::string_view pattern);

}  // namespace xlfs
