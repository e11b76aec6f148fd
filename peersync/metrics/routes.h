#pragma once

#include <functional>

#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "peersync/metrics/scrape.h"

namespace xlfs {
class Gateway;
class ServerConfig;
}  // namespace xlfs

namespace xlfs::metrics {

// Reports every metric of the site to a scrape. It must be thread-safe.
using Collector = std::function<void(Scrape&)>;

// Serves /minio/v2/metrics/ and /minio/metrics/v3, and adds the setting "prometheus auth_type". The
// clock must outlive the gateway.
Result<void> add_routes(Gateway& gateway, ServerConfig& config, const Clock& clock,
                        std::string server, Collector collect);

}  // namespace xlfs::metrics
