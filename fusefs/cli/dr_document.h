#pragma once

#include "fusefs/admin/json.h"

namespace xlfs {

// Prints the DR report as Markdown. It computes nothing: each figure comes from the report, and
// each null becomes a marked blank.
void print_dr_document(const Json& report);

}  // namespace xlfs
