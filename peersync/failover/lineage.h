#pragma once

#include "engine/api/object.h"

namespace xlfs {

// Given one key's entries, newest first, finds the versions that lost to a write made without
// seeing them. Where the history has a gap it assumes descent, so it errs towards finding none. A
// version with the same outcome as a later one, such as a second deletion, is left out.
std::vector<const ObjectVersion*> losers_among(std::span<const ObjectVersion> entries);

// If two versions have the same outcome, it does not matter which of them won.
std::string outcome_of(const ObjectVersion& version);

}  // namespace xlfs
