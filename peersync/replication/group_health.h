#pragma once

#include <span>
#include <string>
#include <vector>

#include "peersync/replication/replicator.h"

namespace xlfs {

// What the status says of replication, in both directions.
struct GroupHealth {
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
  // This site does not yet hold what its peers do.
  bool is_catching_up = false;
};

// `peers` is what Replicator::statuses() has just given.
GroupHealth group_health(Replicator& replicator, std::span<const PeerStatus> peers, bool listens,
                         Timestamp now);

}  // namespace xlfs
