#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace xlfs {

// "500ms", "1.5s", "1h30m", "30d", "2w" or "1y" (365 days), up to 100 years. Only "0" needs no
// unit.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);
// For people: "3d 4h", "12s".
std::string format_duration(std::chrono::milliseconds duration);

}  // namespace xlfs
