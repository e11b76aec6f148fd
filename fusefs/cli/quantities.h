#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace xlfs {

// "500ms", "30s", "1h30m", "30d", "2w" or "1y" (365 days), up to 100 years. Only "0" needs no unit.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

// For people: "3d 4h", "12s", "1.5 GiB", "1 file", "2 files".
std::string format_duration(std::chrono::milliseconds duration);
std::string format_bytes(uint64_t bytes);
std::string format_count(uint64_t count, std::string_view noun);

}  // namespace xlfs
