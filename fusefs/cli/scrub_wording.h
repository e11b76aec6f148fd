#pragma once

#include "fusefs/admin/json.h"

namespace xlfs {

// "ended 3d ago and mended 2 keys", for the member `last` of a status's `scrub`.
std::string describe_last_scrub(const Json& last);
// All of that `scrub`, as one line.
std::string describe_scrub_state(const Json& scrub);
// The section of the report on the scrub and on the drives' faults.
void print_scrub_section(const Json& report);

}  // namespace xlfs
