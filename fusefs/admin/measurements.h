#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "fusefs/admin/json.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// Keeps what the report measures for 13 months, across restarts. Thread-safe.
//
// Replication counts from the daemon's start. Each sample adds what those counts have grown by to
// the figures of the present month, which are one document on the drives.
class Measurements {
 public:
  // What is known of one link.
  struct Link {
    // Has only the fields that count from `measured_since`, and `worst_rpo`.
    PeerStatus sums;
    // The greatest RPO in each hour in which it was known, by the hour's start.
    std::map<Timestamp, std::chrono::nanoseconds> hourly_rpo;
  };
  struct Figures {
    // The first sample, and for how long the daemon has run since.
    std::optional<Timestamp> since;
    std::chrono::nanoseconds observed{};
    WriteVolume written;
    std::map<Uuid, Link> links;
    // As the report gives them, oldest first.
    Json drills = Json::array();
    Json promotions = Json::array();
  };

  // The references must outlive this object. `started_at` is when the counts began.
  Measurements(LocalStore& store, const Clock& clock, Timestamp started_at, SteadyTime began)
      : store_(store), clock_(clock), started_at_(started_at), sampled_at_(began) {}

  // `measure` is called with no other sample under way.
  using Sample = std::pair<std::vector<PeerStatus>, WriteVolume>;
  Result<void> sample(const std::function<Sample()>& measure);
  // Both are saved at once.
  Result<void> note_drill(Json drill);
  Result<void> note_promotion(std::chrono::nanoseconds took);
  // Stores the present month. Unless `always`, it does so only if more than time has passed, so
  // that idle disks can rest.
  Result<void> save(bool always);

  // The sum of this month and the 13 before it.
  Result<Figures> total();
  // The last drill of those months, or null.
  Json last_drill();

 private:
  // These need the mutex.
  Result<void> turn_to_this_month();
  Result<void> save_month();
  Result<Figures> sum_months();

  LocalStore& store_;
  const Clock& clock_;
  const Timestamp started_at_;
  std::mutex mutex_;
  // "2026-03", or "" until that month's figures have been read.
  std::string month_name_;
  Figures month_;
  bool has_news_ = false;
  Json last_drill_;
  // The counts at the last sample.
  SteadyTime sampled_at_;
  std::map<Uuid, PeerStatus> last_peers_;
  WriteVolume last_written_;
};

}  // namespace xlfs
