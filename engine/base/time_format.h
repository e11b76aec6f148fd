#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/clock.h"
#include "engine/base/duration.h"

namespace xlfs {

// "2026-03-01T18:00:00.5Z": UTC, with up to nine decimals and no trailing zeros.
std::string format_rfc3339(Timestamp time);

// Takes any zone offset, and lets the seconds be left out. Empty for other text, and for a time
// outside the years 1678 to 2261.
std::optional<Timestamp> parse_rfc3339(std::string_view text);

}  // namespace xlfs
