#pragma once

#include <string>

#include "engine/base/uuid.h"

namespace xlfs {

// What a write here waits for.
enum class PeerMode {
  kAsync,
  // For the peer to hold it, while the peer is online.
  kSync,
  // For the peer to hold it, or else it fails.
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
