#pragma once

#include <span>
#include <string>
#include <string_view>

namespace xlfs {

// The word in `known`, which must not be empty, that is the fewest edits away from `word`. Swapping
// two neighbouring letters is one edit, and so is leaving out or adding any ending.
std::string nearest_word(std::string_view word, std::span<const std::string> known);

}  // namespace xlfs
