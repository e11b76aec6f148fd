#pragma once

#include "fusefs/daemon/launch.h"

namespace xlfs {

// The starter holds one launch: a program, a config and its secrets, as they were when they were
// read. It forks a serving process whenever the keeper asks, and reports how each ended. So after a
// crash the very same daemon comes back, whatever has been installed or edited since.
//
// It exits when the keeper closes the channel.
[[noreturn]] void run_starter(const Launch& launch, Channel keeper);

// For a restart the keeper runs the program anew with this one argument, and with its channel as
// this descriptor. The first message is the request.
constexpr const char* kStarterWord = "internal-starter";
constexpr int kStarterChannel = 3;
Result<int> run_new_starter();

}  // namespace xlfs
