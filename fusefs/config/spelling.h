#pragma once

#include <span>
#include <string>
#include <string_view>

namespace xlfs {

// The one of `known`, which must not be empty, that the fewest edits turn `word` into. Swapping two
// neighbours is one edit, and so is leaving out or adding any ending.
std::string nearest_word(std::string_view word, std::span<const std::string> known);

}  // namespace xlfs
