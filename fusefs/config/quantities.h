#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/clock.h"
#include "engine/base/duration.h"

namespace xlfs {

// "10MiB", "1.5 GB" or a number of bytes.
Result<uint64_t> parse_bytes(std::string_view text);

// For people: "1.5 GiB", "1 file", "2 files".
std::string format_bytes(uint64_t bytes);
std::string format_count(uint64_t count, std::string_view noun);
// How long before `now` that time was, in whole seconds and never less than 0.
std::string format_age(Timestamp time, Timestamp now);

}  // namespace xlfs
