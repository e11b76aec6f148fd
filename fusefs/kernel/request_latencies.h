#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/histogram.h"

namespace xlfs {

// Such as "lookup", or "other" for an operation that xlfs does not serve.
std::string_view operation_name(uint32_t opcode);

// How long the kernel's requests took to serve, by operation. Thread-safe.
class RequestLatencies {
 public:
  void record(uint32_t opcode, std::chrono::nanoseconds duration);
  // Every operation that xlfs serves, and "other" for the rest.
  std::vector<std::pair<std::string_view, LatencyCounts>> counts() const;

 private:
  // Indexed by opcode. No operation has opcode 0, so that slot counts the "other" requests.
  std::array<LatencyHistogram, 64> histograms_;
};

}  // namespace xlfs
