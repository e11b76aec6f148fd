#pragma once

#include "engine/roster/election.h"

// What can still be learnt from copies of one xl.meta that all fail their checksum. `files` has the
// bytes of each drive's copy by position, and is empty where there are none.
namespace xlfs {

// Mends each copy with the bytes that most copies have, which works where the drives are damaged at
// different offsets. A copy counts only if its own checksum then matches.
MetaCopies mend_by_majority(std::span<const std::string> files);

// The newest visible entry of each copy that can be decoded in spite of its checksum. Any field may
// be wrong, so this serves only to check what a peer says.
std::vector<XlMeta::Header> newest_entries_in(std::span<const std::string> files);

}  // namespace xlfs
