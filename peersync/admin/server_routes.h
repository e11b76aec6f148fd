#pragma once

#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"

namespace xlfs {

// `mc admin info`, the status of healing and the list of all routes. The store must outlive the
// gateway's use.
void add_server_routes(Gateway& gateway, LocalStore& store);

// "ok", "offline" or "unformatted".
std::string_view minio_drive_state(const DriveStatus& drive);

}  // namespace xlfs
