#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace xlfs {

// A name for the process of this thread that no later process will have, if its command line holds
// `text`. Otherwise, or if that cannot be found out, "".
std::string command_with(pid_t thread, std::string_view text);

}  // namespace xlfs
