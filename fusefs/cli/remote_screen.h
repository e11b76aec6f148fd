#pragma once

#include "fusefs/cli/json.h"

// How commands show the answers of a mount of a remote store.
namespace xlfs {

void print_remote_status(const Json& status);
void print_remote_conflict(const Json& conflict);

}  // namespace xlfs
