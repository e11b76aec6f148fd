#pragma once

#include <string>

#include "engine/base/result.h"

namespace xlfs {

// An absolute path without symbolic links. Its end need not exist, and a mount whose daemon is dead
// or stuck can be named. Without `follow`, a link at the end is not followed.
Result<std::string> resolve_path(const std::string& path, bool follow = true);

// Fails for a path that starts with "~/", which only a shell expands.
Result<void> check_no_tilde(std::string_view path);

// Whether the resolved `path` is `directory` or below it.
bool is_within(std::string_view path, std::string_view directory);

}  // namespace xlfs
