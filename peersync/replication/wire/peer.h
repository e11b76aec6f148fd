#pragma once

#include <string>

#include "engine/base/uuid.h"

namespace xlfs {

// Whether a write on this site waits for the peer.
enum class PeerMode {
  kAsync,
  // The write waits until the peer holds it, unless the peer is offline.
  kSync,
  // The write waits until the peer holds it, and fails if the peer does not confirm it.
  kStrict,
};

inline std::string_view name_of(PeerMode mode) {
  return mode == PeerMode::kAsync ? "async" : mode == PeerMode::kSync ? "sync" : "strict";
}

// A site that this one sends to.
struct Peer {
  Uuid id;
  std::string name;
  std::string url;
  PeerMode mode = PeerMode::kAsync;
  // 0 for no limit.
  uint64_t bandwidth_bytes_per_s = 0;
};

}  // namespace xlfs
