#pragma once

#include "fusefs/admin/json.h"

namespace xlfs {

// Prints the document of `xlfs report` as Markdown. It works nothing out: each figure is one of the
// report's, and each null is a marked blank.
void print_dr_document(const Json& report);

}  // namespace xlfs
