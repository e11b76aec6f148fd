#pragma once

#include "engine/base/result.h"
#include "peersync/replication/wire/peer.h"

namespace xlfs {

inline Result<PeerMode> parse_peer_mode(std::string_view name) {
  for (const PeerMode mode : {PeerMode::kAsync, PeerMode::kSync, PeerMode::kStrict}) {
    if (name == name_of(mode)) return mode;
  }
  return invalid("'", name, "' is no mode; use async, sync or strict");
}

}  // namespace xlfs
