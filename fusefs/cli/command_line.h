#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "fusefs/host/helper_arguments.h"

// The program runs a command in two steps. First its words are parsed (command_line.cc) and checked
// (arguments.cc), where any error is a mistake in usage and has its own exit status. That gives a
// Command, which main() then runs. A Command either starts a daemon, or asks a running one through
// SiteClient and prints the JSON reply for people (commands.h). Only a daemon opens the store.
// Under the names mount.xlfs and umount.xlfs, the program takes the arguments of mount(8) and
// umount(8).
namespace xlfs {

// Runs a command, and gives its exit status unless it fails.
using Command = std::function<Result<int>()>;

// What the words after the program's name ask for. An error is a mistake in usage.
Result<Command> parse_command_line(ProgramRole role, const std::vector<std::string>& words);

}  // namespace xlfs
