#pragma once

#include <cstdlib>

#include "engine/base/text.h"

namespace xlfs {

// How many seeds a random test runs: XLFS_MODEL_SEEDS, or else `usual`.
inline uint64_t seed_count(uint64_t usual) {
  const char* const chosen = std::getenv("XLFS_MODEL_SEEDS");
  return parse_integer<uint64_t>(chosen ? chosen : "").value_or(usual);
}

}  // namespace xlfs
