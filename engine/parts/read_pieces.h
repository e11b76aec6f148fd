#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace xlfs {

// The result of a read, as pieces in order. A piece lies in the caller's buffer, or else in memory
// that the reader lends, which saves a copy. Let go of it soon, since such memory is scarce.
struct ReadPieces {
  std::vector<std::string_view> pieces;
  std::vector<std::shared_ptr<const void>> lenders;
};

}  // namespace xlfs
