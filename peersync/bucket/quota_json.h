#pragma once

#include "engine/base/result.h"

// A bucket's quota in the JSON of `mc quota`.
namespace xlfs {

// In bytes; 0 for no limit.
Result<uint64_t> parse_quota(std::string_view document);
std::string format_quota(uint64_t bytes);

}  // namespace xlfs
