#pragma once

#include "peersync/iam/registry.h"
#include "peersync/replication/wire/peer_client.h"

// Identities between this site and MinIO, through PUT /peer/iam-item.
namespace xlfs {

// Sends the fields that changed since the last delivery, and leaves the others as MinIO has them.
// What MinIO refuses holds up nothing else, but is the error. Thread-safe.
class MinioIdentitySender {
 public:
  MinioIdentitySender(LocalStore& store, const iam::Registry& registry)
      : store_(store), registry_(registry) {}

  Result<void> send(PeerClient& peer);

 private:
  LocalStore& store_;
  const iam::Registry& registry_;
  std::mutex mutex_;
  // By peer, what has arrived beyond a subject that it refuses.
  std::map<Uuid, std::map<iam::Subject, uint64_t>> ahead_;
};

// Makes the next delivery send everything.
Result<void> forget_minio_deliveries(LocalStore& store, const Uuid& peer);

Result<void> take_minio_identity(iam::Registry& registry, const http::Request& request,
                                 std::string_view body);

}  // namespace xlfs
