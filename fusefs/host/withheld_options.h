#pragma once

#include "fusefs/host/helper_arguments.h"

namespace xlfs {

// mount(8) does not pass `suid` and `dev` on to a helper, since they are its defaults. This finds
// out which of them were asked for, on the command line of the calling mount(8) or in its line of
// fstab, and gives them as the value of an -o flag.
std::string options_withheld_by_mount(const MountHelperCall& call);

}  // namespace xlfs
