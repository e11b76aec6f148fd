#pragma once

#include <optional>
#include <string>

#include "engine/base/clock.h"
#include "engine/base/uuid.h"

namespace xlfs {

struct PeerStatus {
  std::string name;
  std::string url;
  Uuid deployment_id;
  bool online = false;
  std::optional<Timestamp> last_online;
  // Whether it takes xlfs's own protocol. Known once it has been online.
  bool is_xlfs = false;
  // Nothing is unsent. This, not a zero count, says that the peer is up to date.
  bool caught_up = false;
  // The whole store is being walked, as after a join, so the counts below are lower bounds.
  bool walking = false;
  // Changes that the peer lacks, failed ones included.
  uint64_t owed_count = 0;
  uint64_t owed_bytes = 0;
  std::optional<Timestamp> oldest_owed;
  // Keys and buckets that failed and wait for a retry.
  uint64_t failed_count = 0;
  // Empty while the peer is online and nothing waits for a retry.
  std::string last_error;
  // Since this daemon started. The bytes are those of request bodies.
  uint64_t sent_count = 0;
  uint64_t sent_bytes = 0;
};

}  // namespace xlfs
