#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/base/clock.h"
#include "engine/base/histogram.h"
#include "engine/base/uuid.h"
#include "peersync/replication/wire/peer.h"

namespace xlfs {

// With more clock skew than this, two sites may pick the wrong write as the later one.
constexpr std::chrono::milliseconds kWorryingSkew(100);

struct Tally {
  uint64_t count = 0;
  uint64_t size_bytes = 0;

  void operator+=(const Tally& more) {
    count += more.count;
    size_bytes += more.size_bytes;
  }
  void operator-=(const Tally& less) {
    count -= less.count;
    size_bytes -= less.size_bytes;
  }
};

// The changes made at this site since its daemon started. Bytes are the sizes of new versions.
struct WriteVolume {
  Tally total;
  // The most changes, and the most bytes, of any one minute.
  Tally busiest_minute;
};

// What a link delivered, and in how much time. Bytes are the sizes of versions, as in a backlog.
struct Throughput {
  Tally delivered;
  std::chrono::nanoseconds time{};
};

// The stretch from when a peer came online until it had everything that it was owed then.
struct CatchUp {
  Throughput throughput;
  Timestamp ended_at;
};

// One bucket's share of a link.
struct BucketShare {
  Tally owed;
  uint64_t failed_count = 0;
  Tally delivered;
  // The mean lag in the last minute in which anything arrived.
  std::optional<std::chrono::nanoseconds> recent_lag;
};

// The latest of a series of measurements, and their mean and maximum since the daemon started.
template <typename Value>
struct Gauge {
  Value current{};
  Value average{};
  Value max{};
};

struct ResyncStatus {
  enum class State : uint8_t { kOngoing, kCompleted, kCanceled };

  Uuid id;
  State state = State::kOngoing;
  Timestamp started_at;
  Timestamp updated_at;
  // The versions that the resync has reached, whether or not the peer had them.
  Tally checked;
  // Keys that wait for a retry.
  Tally failed;
};

// A key, a bucket or the set of identities that a peer keeps failing to take.
struct ParkedChange {
  std::string peer;
  std::string bucket;
  std::string key;
  std::string cause;
  Timestamp since;
};

struct PeerStatus {
  std::string name;
  std::string url;
  Uuid deployment_id;
  PeerMode mode = PeerMode::kAsync;
  uint64_t bandwidth_bytes_per_s = 0;
  bool online = false;
  std::optional<Timestamp> last_online;
  // Whether the peer speaks xlfs's own protocol. This is known once the peer has been online.
  bool is_xlfs = false;
  // Whether the peer is up to date. Test this, since `owed_count` can be 0 during a walk.
  bool caught_up = false;
  // The whole store is being walked, as after a join, so the counts below are lower bounds.
  bool walking = false;
  // Changes that the peer lacks, failed ones included.
  uint64_t owed_count = 0;
  uint64_t owed_bytes = 0;
  std::optional<Timestamp> oldest_owed;
  // Keys and buckets that failed and wait for a retry.
  uint64_t failed_count = 0;
  std::optional<Timestamp> oldest_failed;
  // How many of the failed ones are parked, so that cuts go on without them.
  uint64_t parked_count = 0;
  // This site held data when the two sites were joined, and some of it has yet to arrive.
  bool is_first_copy = false;
  // These two are as the peer last reported them. MinIO is always active.
  bool is_passive = false;
  bool keeps_history = false;
  // Only buckets that are owed something, or were sent something since the daemon started.
  std::map<std::string, BucketShare, std::less<>> buckets;
  // Empty while the peer is online and nothing waits for a retry.
  std::string last_error;

  // The time of the last cut that has fully arrived. Absent until the first copy is complete.
  std::optional<Timestamp> watermark;
  // The age of the oldest change after the watermark, settled or not; 0 if there is none.
  std::optional<std::chrono::nanoseconds> rpo;
  // The greatest RPO since `measured_since`. Absent if the RPO was never above 0.
  std::optional<std::chrono::nanoseconds> worst_rpo;
  // How far the peer's clock is ahead. For a MinIO peer, less than a second cannot be measured.
  std::optional<std::chrono::nanoseconds> skew;
  // The last resync that was asked for.
  std::optional<ResyncStatus> resync;

  // The fields below count from this time: the daemon's start, or a later join or change of URL.
  Timestamp measured_since;
  // The versions and removals that were delivered, and the bytes that were sent to carry them.
  uint64_t sent_count = 0;
  uint64_t sent_bytes = 0;
  // Failed tries.
  Tally failed_last_minute;
  Tally failed_last_hour;
  Tally failed_total;
  uint64_t outages = 0;
  std::chrono::nanoseconds downtime{};
  std::chrono::nanoseconds longest_outage{};
  // The length of the outage in progress, or 0.
  std::chrono::nanoseconds offline_for{};
  // The time from each write until the peer had it. Changes that only a walk found are left out.
  LatencyCounts lag;
  // The lag of only those writes that were made and sent while the peer was online and caught up.
  LatencyCounts steady_lag;
  // The sum of all rounds of sending that met no failure. Their times add up even if they overlap.
  Throughput sending;
  // The catch-up that took longest.
  std::optional<CatchUp> catch_up;
  // The round trip of a heartbeat.
  Gauge<std::chrono::nanoseconds> latency;
  Gauge<double> bytes_per_s;
  // Transfers in progress.
  Gauge<double> workers;

  void add_owed(const std::string& bucket, const Tally& owed) {
    owed_count += owed.count;
    owed_bytes += owed.size_bytes;
    buckets[bucket].owed += owed;
  }
};

}  // namespace xlfs
