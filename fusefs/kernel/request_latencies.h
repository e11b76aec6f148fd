#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/histogram.h"

namespace xlfs {

// How long the kernel's requests took to serve, by operation. Thread-safe.
class RequestLatencies {
 public:
  // `request` is as it was read from the device.
  void record(std::string_view request, std::chrono::nanoseconds duration);
  // Every operation that xlfs serves, and "other" for the rest.
  std::vector<std::pair<std::string_view, LatencyCounts>> counts() const;

 private:
  // By opcode. No operation has 0, so that is the place of the others.
  std::array<LatencyHistogram, 64> histograms_;
};

}  // namespace xlfs
