#pragma once

#include "engine/object.h"

// A version's tags, retention and legal hold can change in place, on any site. Each of the three
// carries the time of its last change, and the later change wins.
namespace xlfs::edits {

bool is_time_key(std::string_view system_key);
// The times that `system` has.
Metadata times_in(const Metadata& system);
// Whether any of `times` is later than the one in `system`.
bool any_later(const Metadata& times, const Metadata& system);
// Takes from another copy of the version what was changed later there. Gives whether any was.
bool merge(ObjectVersion& version, const Metadata& user, const Metadata& system);

}  // namespace xlfs::edits
