#pragma once

#include <cstdint>
#include <string>

namespace xlfs {

struct QueueCounts {
  uint64_t queued = 0;
  // The events that were dropped since the queue was made.
  uint64_t dropped = 0;
  // Whether the newest event was dropped, and none has been taken since.
  bool is_full = false;
};

struct WebhookStatus {
  std::string name;
  QueueCounts counts;
  // The events that were delivered since the daemon started.
  uint64_t sent = 0;
  // Why the oldest event has not been delivered, if a try has failed.
  std::string error;
};

}  // namespace xlfs
