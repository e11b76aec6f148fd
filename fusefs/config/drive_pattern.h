#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// A new site or pool has fewer, but one that MinIO made may have this many.
constexpr size_t kMaxSiteDrives = 1024;

// The paths that "/data/d{1...4}" or "/mnt/sd{a...d}" stands for, in MinIO's order: with several
// ranges the first varies fastest, and "{01...12}" keeps its zeros. Text without a range stands for
// itself.
Result<std::vector<std::string>> expand_drive_pattern(std::string_view pattern);

// Expands what a user wrote, which may be several absolute patterns with spaces or commas between
// them. Relative paths start in `directory`. Text that might mean either one drive or several is
// refused, unless the one drive exists.
Result<std::vector<std::string>> expand_drives(std::string_view text, const std::string& directory);

}  // namespace xlfs
