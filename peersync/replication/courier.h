#pragma once

#include "engine/object.h"
#include "peersync/replication/peer_client.h"

namespace xlfs {

// Gives a peer what is not objects. A link calls it when the change log names a bucket, one of its
// settings or an identity, and during a walk. What fails is owed, and tried again. Thread-safe.
class Courier {
 public:
  virtual ~Courier() = default;
  // Makes the bucket there unless it exists, and brings its settings up to date.
  virtual Result<void> send_bucket(PeerClient& peer, bool is_xlfs, const BucketInfo& bucket) = 0;
  // Brings users, groups, policies and service accounts up to date.
  virtual Result<void> send_identities(PeerClient& peer, bool is_xlfs) = 0;
};

}  // namespace xlfs
