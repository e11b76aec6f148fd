#pragma once

#include <optional>
#include <string>

#include "engine/base/result.h"
#include "fusefs/config/variables.h"
#include "peersync/auth/credentials.h"

namespace xlfs {

// Reads XLFS_ROOT_USER and XLFS_ROOT_PASSWORD, or else their MINIO_ namesakes. They come from
// `file`, which has a shell's syntax, or from the environment if `file` is empty. `purpose`
// completes the message "... needs root credentials".
Result<Credentials> root_credentials(const std::string& file, std::string_view purpose);
Result<Credentials> root_credentials(const Variables& variables, std::string_view purpose);

// The root credentials of a new peer: from `file` as above, or else XLFS_PEER_USER and
// XLFS_PEER_PASSWORD if they are set.
Result<std::optional<Credentials>> peer_credentials(const std::string& file);

}  // namespace xlfs
