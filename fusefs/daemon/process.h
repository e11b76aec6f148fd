#pragma once

#include <initializer_list>
#include <vector>

#include "engine/base/descriptor.h"
#include "engine/base/result.h"

namespace xlfs {

// Blocks those signals, which from then on arrive only through the descriptor. Threads inherit
// that.
Result<Descriptor> catch_signals(std::initializer_list<int> signals);
// Takes one of them. Call it when the descriptor is readable.
int take_signal(const Descriptor& signals);

// Opens `path` in the place of each of the descriptors `streams`.
Result<void> redirect(const std::string& path, int flags, const std::vector<int>& streams);

// Forks a child that is killed when this process ends. Gives 0 in the child. Call it with no other
// thread running.
Result<pid_t> fork_dependent();

}  // namespace xlfs
