#pragma once

#include <deque>

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// Whether a peer is online, how far away it is, and what its clock says. Thread-safe.
class Presence {
 public:
  explicit Presence(LinkContext& link) : link_(link) {}

  // Asks the peer who it is, and gives whether it is online.
  bool greet();
  // Marks the peer offline, and ends the calls in progress, which might otherwise hang for minutes.
  void lose(const Error& cause);
  // Measures a call that began at `asked` and just ended, at `peer_time` by the peer's clock.
  void heard(SteadyTime asked, std::optional<Timestamp> peer_time);

  // Takes what an xlfs peer has said of itself. A later term makes this site passive.
  Result<void> note_standing(const SiteStanding& theirs);
  // Sets `last_error` only if the peer is offline.
  void describe(PeerStatus& status);

 private:
  struct ClockReading {
    std::chrono::nanoseconds round_trip;
    std::chrono::nanoseconds skew;
  };

  LinkContext& link_;
  // The link's mutex guards the members below.
  std::string error_ = "it has not been reached yet";
  std::optional<Timestamp> last_online_;
  std::optional<SteadyTime> down_since_;
  uint64_t outages_ = 0;
  // These two cover the outages that have ended.
  std::chrono::nanoseconds downtime_{};
  std::chrono::nanoseconds longest_outage_{};
  Series latency_ns_;
  std::deque<ClockReading> readings_;
  bool warned_of_skew_ = false;
};

}  // namespace xlfs
