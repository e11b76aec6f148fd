#include "fusefs/config/spelling.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace xlfs {
namespace {

// No known word is nearly this long, so the rest cannot change which is nearest.
constexpr size_t kMaxComparedBytes = 64;
constexpr size_t kMinStemBytes = 3;

size_t count_edits(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    edits[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1, replaced});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

}  // namespace

std::string nearest_word(std::string_view word, std::span<const std::string> known) {
  word = word.substr(0, kMaxComparedBytes);
  const auto distance = [word](std::string_view other) {
    const size_t edits = count_edits(word, other);
    const bool share_stem = std::min(word.size(), other.size()) >= kMinStemBytes &&
                            (other.starts_with(word) || word.starts_with(other));
    return std::pair(share_stem ? 1 : edits, edits);
  };
  return *std::ranges::min_element(known, {}, distance);
}

}  // namespace xlfs
