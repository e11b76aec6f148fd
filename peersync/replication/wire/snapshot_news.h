#pragma once

#include "engine/api/snapshot.h"

namespace xlfs::wire {

// A snapshot, as one site tells another of it.
struct OfferedSnapshot {
  enum class Standing : uint8_t {
    kDeleted,
    // It is not whole on the sender yet.
    kArriving,
    // It is whole on the sender, which cannot pass it on.
    kDetached,
    // It is whole on the sender, which still owes the receiver some of its versions.
    kOnItsWay,
    // The receiver has all that the sender owed it of the snapshot.
    kDelivered,
  };

  // Only the fields that are the same on every site.
  Snapshot snapshot;
  Standing standing{};
  // For kArriving: the sender's last change before it knew of the snapshot. Any of those changes
  // may have removed a version of the snapshot, which the receiver must find out first.
  BatchId heard_after{};
  // For kDelivered: the changes that were parked on the way.
  Gaps exceptions;
};

// What each notice and each reply to a notice says about snapshots.
struct SnapshotNews {
  // The digest of the list that the sender last got from the receiver, or 0.
  uint64_t heard = 0;
  // By the sender's clock.
  Timestamp now;
  // Absent if the receiver is known to have this list already.
  std::optional<std::vector<OfferedSnapshot>> list;
};

// Never 0.
uint64_t digest_of(std::span<const OfferedSnapshot> list);
std::string encode(const SnapshotNews& news);
Result<SnapshotNews> decode_snapshot_news(std::string_view bytes);

}  // namespace xlfs::wire
