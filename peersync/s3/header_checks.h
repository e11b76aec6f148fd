#pragma once

#include "peersync/gateway/gateway.h"

namespace xlfs::s3 {

// Refuses a header that asks for something that would not be done.
Result<void> check_headers(const Call& call);

}  // namespace xlfs::s3
