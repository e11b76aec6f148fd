#pragma once

#include <cstdint>
#include <functional>

namespace xlfs {

// The files whose current version is stored as a patch, and the size of those patches.
struct Unfolded {
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// Called often while files are folded, with what is still left.
using FoldProgress = std::function<void(const Unfolded& left)>;

}  // namespace xlfs
