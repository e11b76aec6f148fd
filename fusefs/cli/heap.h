#pragma once

#include <chrono>

// Left alone, glibc lets each of 8 arenas a core keep up to 64 MiB that is free, so a daemon with
// many threads creeps to several times what it uses.
namespace xlfs::heap {

constexpr std::chrono::milliseconds kTrimInterval(10'000);

// Call it before any thread starts.
void bound_slack();
// Gives free pages back to the kernel.
void trim();

}  // namespace xlfs::heap
