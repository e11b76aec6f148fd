#pragma once

#include <cstdint>
#include <map>

namespace xlfs {

// Names one erasure set of a site for good. The set that a site began with is 0.
enum class SetId : uint32_t {};

template <typename T>
using BySet = std::map<SetId, T>;

}  // namespace xlfs
