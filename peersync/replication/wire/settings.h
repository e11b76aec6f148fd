#pragma once

#include <atomic>

#include "engine/base/result.h"

namespace xlfs {

class ServerConfig;

// The settings of replication that `mc admin config` can change.
struct ReplicationSettings {
  // For each peer: the most transfers at a time of small objects, and of large ones.
  std::atomic<size_t> workers = 8;
  std::atomic<size_t> large_workers = 4;
  std::atomic<bool> proxies = true;
};

// The values in `settings` become the defaults.
Result<void> add_replication_settings(ServerConfig& config, ReplicationSettings& settings);

}  // namespace xlfs
