#pragma once

#include "engine/api/object.h"
#include "peersync/replication/wire/peer_client.h"

// What the layers above give to replication.
namespace xlfs {

// Gives a peer what is not objects. A link calls it when the change log names a bucket, one of its
// settings or an identity, and during a walk. What fails is owed, and tried again. Thread-safe.
class MetadataSender {
 public:
  virtual ~MetadataSender() = default;
  // Makes the bucket there unless it exists, and brings its settings up to date.
  virtual Result<void> send_bucket(PeerClient& peer, bool is_xlfs, const BucketInfo& bucket) = 0;
  // Brings users, groups, policies and service accounts up to date.
  virtual Result<void> send_identities(PeerClient& peer, bool is_xlfs) = 0;
};

// What replication needs of the mount. Both are empty on a site that has none.
struct MountProbe {
  // When the oldest change was made that the store does not have yet.
  std::function<std::optional<Timestamp>()> oldest_unsettled;
  // Tries for a short time to settle everything.
  std::function<void()> cut;
};

// Asked before a peer's delete marker, or its removal of a version, takes effect. An error puts
// that off, and the peer tries again. It runs with no lock held.
using DeletionCheck = std::function<Result<void>(std::string_view bucket, std::string_view key,
                                                 std::optional<VersionId> removed)>;

// When a wait gives up, and a function that is polled to learn whether its caller has.
using Deadline = std::optional<SteadyTime>;
using Cancelled = std::function<bool()>;

}  // namespace xlfs
