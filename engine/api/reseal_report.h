#pragma once

#include <cstdint>
#include <functional>

#include "engine/base/result.h"

namespace xlfs {

// What one pass over a store has done to free it of its retired master keys. It counts keys, in the
// sense of objects' names, and a bucket's settings count as one.
struct ResealReport {
  uint64_t seen = 0;
  uint64_t resealed = 0;
  // Those that may still need a retired master key, and the name and cause of the first of them.
  uint64_t stuck = 0;
  std::string first_stuck;
};

// Called often during a pass. An error ends the pass.
using ResealProgress = std::function<Result<void>(const ResealReport&)>;

}  // namespace xlfs
