#pragma once

#include "engine/api/object.h"

namespace xlfs {

// Of one key's entries, newest first, the versions that lost to a write made without seeing them.
// Where the history has a gap it assumes descent, so it errs towards naming none. Versions that
// agree with a later one, as two deletions do, are left out.
std::vector<const ObjectVersion*> losers_among(std::span<const ObjectVersion> entries);

// What two versions must share for it not to matter which of them won.
std::string outcome_of(const ObjectVersion& version);

}  // namespace xlfs
