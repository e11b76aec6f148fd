#pragma once

#include <algorithm>

#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// An amount of replication work, either in all or per second.
struct Load {
  double changes = 0;
  double bytes = 0;

  static Load of(const Tally& tally) {
    return {static_cast<double>(tally.count), static_cast<double>(tally.size_bytes)};
  }
  Load times(double factor) const { return {changes * factor, bytes * factor}; }
};

// Estimates how long a link needs for a backlog while writes go on. It assumes that the link moves
// no more changes or bytes per second than was measured, so for another mix of sizes it errs long.
class DrainEstimate {
 public:
  // `measured` must have delivered something. A limit of 0 means no limit.
  DrainEstimate(const Throughput& measured, uint64_t limit_bytes_per_s, const Load& written_per_s)
      : per_s_(Load::of(measured.delivered)
                   .times(1 / std::chrono::duration<double>(measured.time).count())),
        written_per_s_(written_per_s) {
    if (limit_bytes_per_s != 0)
      per_s_.bytes = std::min(per_s_.bytes, static_cast<double>(limit_bytes_per_s));
  }

  // The share of the link's time that the writes take. Absent if only empty changes were measured.
  std::optional<double> utilization() const { return sending_time(written_per_s_); }

  // Absent if only empty changes were measured, or if the writes leave the link no time.
  std::optional<double> seconds_for(const Load& backlog) const {
    const auto alone = sending_time(backlog);
    const auto busy = utilization();
    if (alone == 0.0) return alone;
    if (!alone || !busy || *busy >= 1) return std::nullopt;
    return *alone / (1 - *busy);
  }

 private:
  std::optional<double> sending_time(const Load& load) const {
    if (load.bytes > 0 && per_s_.bytes == 0) return std::nullopt;
    return std::max(load.changes / per_s_.changes, load.bytes > 0 ? load.bytes / per_s_.bytes : 0);
  }

  Load per_s_;
  const Load written_per_s_;
};

}  // namespace xlfs
