#pragma once

#include "fusefs/daemon/launch.h"

namespace xlfs {

// The serving process. It runs the launch's source until it is told to stop or to hand over, or is
// unmounted, and gives its exit status. `start` is the keeper's message of that kind.
int run_server(const Launch& launch, Message start);

}  // namespace xlfs
