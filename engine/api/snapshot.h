#pragma once

#include "engine/api/gaps.h"

namespace xlfs {

// Limits the snapshots that a site takes. It accepts twice as many, counting those of its peers.
constexpr size_t kMaxSnapshots = 1000;

// A named cut of the whole site. It is only a rule that says which versions count, so it copies
// nothing. The store refuses to remove a version that a snapshot shows.
struct Snapshot {
  enum class State : uint8_t {
    kWhole,
    // A peer has announced it, but some of its versions may still be on their way.
    kArriving,
    // Only the record is left, so that the peers hear of the deletion.
    kDeleted,
    // Its record cannot be read, so it holds every version that it may have shown.
    kDamaged,
  };
  // The last batch of one site that counts, and that batch's time by that site's clock.
  struct SiteCut {
    BatchId batch{};
    Timestamp at;
    friend bool operator==(const SiteCut&, const SiteCut&) = default;
  };

  // Whether a version had been made by then, and was here before the snapshot was whole.
  bool includes(Timestamp stamp, const Metadata& system) const;
  bool has_bucket(std::string_view bucket) const;
  bool is_whole() const { return state == State::kWhole; }
  bool is_deleted() const { return state == State::kDeleted; }
  // When it may be deleted on this site.
  Timestamp lock_end() const { return std::max(locked_until, locked_here_until); }
  bool is_locked(Timestamp now) const { return is_whole() && lock_end() > now; }
  void mark_deleted(Timestamp now);
  friend bool operator==(const Snapshot&, const Snapshot&) = default;

  // These are the same on every site.
  Uuid id;
  std::string name;
  Uuid origin;
  Timestamp taken_at;
  TermId term{};
  // A version of `term` from a site that is not listed here counts by its stamp.
  std::map<Uuid, SiteCut> cuts;
  // Sorted.
  std::vector<std::string> buckets;
  // The changes that were parked, by "BUCKET/KEY". The snapshot gives an error for them.
  Gaps exceptions;
  bool is_scheduled = false;
  Timestamp locked_until;

  // These are this site's own.
  State state = State::kWhole;
  // The batch in which it became whole here. No later write counts, whatever it says of itself.
  BatchId whole_since{UINT64_MAX};
  // The lock's end, put off by as much as the clock of the peer that sent it was behind.
  Timestamp locked_here_until;
  // A peer or a promotion has taken some of its versions out of their keys. They are in the kept
  // shadows (past/shadows.h), which reach no peer, so the snapshot cannot be passed on either.
  bool is_detached = false;
  Timestamp deleted_at;
};

// A site's snapshots at one moment, oldest first. The list is never changed, only replaced.
using Snapshots = std::shared_ptr<const std::vector<Snapshot>>;

// The whole snapshot with that name, or null. It keeps `all` alive.
std::shared_ptr<const Snapshot> snapshot_named(const Snapshots& all, std::string_view name);
// The snapshot with that id, in any state, or null.
std::shared_ptr<const Snapshot> snapshot_with_id(const Snapshots& all, const Uuid& id);
// Those that are whole, oldest first. Each keeps `all` alive.
std::vector<std::shared_ptr<const Snapshot>> whole_snapshots(const Snapshots& all);
// A snapshot that has the bucket and is not deleted, or null.
const Snapshot* snapshot_with_bucket(const Snapshots& all, std::string_view bucket);
// The batch in which the latest of them became whole on this site, or zero.
BatchId latest_whole_since(const Snapshots& all);
Result<void> check_snapshot_name(std::string_view name);

// These two take only the fields that are the same on every site.
void put_snapshot(Encoder& out, const Snapshot& snapshot);
Snapshot take_snapshot(Decoder& in);
// These two take all fields, and add a format version.
std::string encode_snapshot(const Snapshot& snapshot);
Result<Snapshot> decode_snapshot(std::string_view bytes);

}  // namespace xlfs
