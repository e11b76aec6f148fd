#pragma once

#include "engine/api/object.h"
#include "peersync/replication/wire/peer_client.h"

// What the layers above give to replication.
namespace xlfs {

// Sends a peer everything but objects. A link calls it during a walk, and when the change log names
// a bucket, a setting or an identity. A failed call stays owed and is retried. Thread-safe.
class MetadataSender {
 public:
  virtual ~MetadataSender() = default;
  // Makes the bucket on the peer unless it exists, and brings its settings up to date.
  virtual Result<void> send_bucket(PeerClient& peer, bool is_xlfs, const BucketInfo& bucket) = 0;
  // Brings users, groups, policies and service accounts up to date.
  virtual Result<void> send_identities(PeerClient& peer, bool is_xlfs) = 0;
};

// What replication needs of the mount. Both functions are empty on a site without a mount.
struct MountProbe {
  // When the oldest change was made that the store does not have yet.
  std::function<std::optional<Timestamp>()> oldest_unsettled;
  // Tries for a short time to settle everything.
  std::function<void()> cut;
};

// Is called, with no lock held, before a peer's delete marker or removal of a version takes effect.
// An error puts the deletion off, and the peer tries again later.
using DeletionCheck = std::function<Result<void>(std::string_view bucket, std::string_view key,
                                                 std::optional<VersionId> removed)>;

// The time at which a wait gives up, and a function that says whether its caller has given up.
using Deadline = std::optional<SteadyTime>;
using Cancelled = std::function<bool()>;

}  // namespace xlfs
