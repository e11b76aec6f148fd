#pragma once

#include "engine/base/clock.h"
#include "peersync/auth/access.h"

namespace xlfs::metrics {

// Checks a token of `mc admin prometheus generate`: a JWT that names an access key, and is signed
// with that key's secret.
Result<Caller> bearer_of(std::string_view token, const Identities& identities, Timestamp now);

}  // namespace xlfs::metrics
