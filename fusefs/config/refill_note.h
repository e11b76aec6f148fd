#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/base/uuid.h"

namespace xlfs {

// What a refill must remember of the site that it replaces, in case it is interrupted.
struct RefillNote {
  Uuid lost_site;
  std::string name;
  // Where the peers reach the site.
  std::string url;
  // What the peer is called, which it forgets when the lost site leaves a group of two.
  std::string peer_name;
  // How the peer sent to it. The bandwidth is 0 for no limit.
  std::string mode;
  uint64_t bandwidth_bytes_per_s = 0;

  std::string encode() const;
  static std::optional<RefillNote> decode(std::string_view bytes);
};

}  // namespace xlfs
