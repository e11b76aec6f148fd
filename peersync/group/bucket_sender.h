#pragma once

#include "peersync/group/minio_clock.h"
#include "peersync/group/remote_site.h"

namespace xlfs {

// Sends one bucket at a time, with its settings, to an xlfs or a MinIO peer. Thread-safe.
class BucketSender {
 public:
  BucketSender(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // Does the work of MetadataSender::send_bucket().
  Result<void> send(PeerClient& peer, bool is_xlfs, const std::string& name);

 private:
  Result<void> send_to_minio(PeerClient& peer, const BucketInfo& bucket);

  LocalStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  // When each MinIO peer last got settings of each bucket, by that peer's clock.
  std::map<std::pair<Uuid, std::string>, Timestamp> delivered_at_;
};

}  // namespace xlfs
