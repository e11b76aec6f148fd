#pragma once

#include <vector>

#include "peersync/http/syntax.h"

namespace xlfs::http {

// The user at the other end of a Unix socket. Empty for any other socket.
std::optional<uid_t> peer_uid(int socket);
// Its group, and then its supplementary groups. Empty if they cannot be read.
std::vector<gid_t> peer_groups(int socket);

// The IP address at the other end. Empty for a Unix socket.
std::string peer_address(int socket);

// The address that this machine would use to reach `host`. Nothing is sent.
Result<std::string> address_facing(const std::string& host);

}  // namespace xlfs::http
