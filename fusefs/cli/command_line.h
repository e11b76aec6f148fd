#pragma once

#include <functional>

#include "engine/base/result.h"

namespace xlfs {

using Command = std::function<Result<void>()>;

// What the arguments ask for. An error is a mistake in usage. Under the name umount.fuse.xlfs the
// program is umount(8)'s helper.
Result<Command> parse_command_line(int argc, const char* const* argv);

}  // namespace xlfs
