#pragma once

#include "peersync/iam/registry.h"
#include "peersync/replication/wire/peer_client.h"

// Identities between this site and MinIO, through PUT /peer/iam-item.
namespace xlfs {

// Sends the fields that changed since the last delivery, and leaves the others as MinIO has them.
// An identity that MinIO refuses holds up no other, but makes send() fail. Thread-safe.
class MinioIdentitySender {
 public:
  MinioIdentitySender(LocalStore& store, const iam::Registry& registry)
      : store_(store), registry_(registry) {}

  Result<void> send(PeerClient& peer);

 private:
  LocalStore& store_;
  const iam::Registry& registry_;
  std::mutex mutex_;
  // By peer, how far each subject has got while a refused one holds the saved sequence back.
  std::map<Uuid, std::map<iam::Subject, uint64_t>> ahead_;
};

// Makes the next delivery send everything.
Result<void> forget_minio_deliveries(LocalStore& store, const Uuid& peer);

Result<void> take_minio_identity(iam::Registry& registry, const http::Request& request,
                                 std::string_view body);

}  // namespace xlfs
