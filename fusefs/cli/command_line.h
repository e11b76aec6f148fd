#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "fusefs/host/helper_arguments.h"

namespace xlfs {

// Gives the exit status, unless it fails.
using Command = std::function<Result<int>()>;

// What the words after the program's name ask for. An error is a mistake in usage.
Result<Command> parse_command_line(ProgramRole role, const std::vector<std::string>& words);

}  // namespace xlfs
