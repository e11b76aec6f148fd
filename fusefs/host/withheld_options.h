#pragma once

#include "fusefs/host/helper_arguments.h"

namespace xlfs {

// mount(8) does not pass `suid` and `dev` on to a helper, since for it they are the defaults. This
// gives those that were asked for, on the command line of the mount(8) that is calling or in its
// line of fstab, as the value of an -o flag.
std::string options_withheld_by_mount(const MountHelperCall& call);

}  // namespace xlfs
