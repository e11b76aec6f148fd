#pragma once

#include <atomic>

#include "engine/base/uuid.h"
#include "peersync/auth/signed_client.h"

namespace xlfs {

// Calls one peer as the replicator, and counts what it sends. Thread-safe.
class PeerClient {
 public:
  PeerClient(http::Endpoint endpoint, const Uuid& peer, std::string secret, const Clock& clock);

  // As SignedClient's.
  Result<http::ClientResponse> send(http::ClientRequest request);
  Result<http::ClientResponse> call(http::ClientRequest request);

  // Checks that the peer is up, takes our signature and is the site that joined. Gives whether it
  // speaks xlfs's own protocol.
  Result<bool> greet();
  // Succeeds too if the bucket is there.
  Result<void> make_bucket(const std::string& bucket, Timestamp created_at);
  // Succeeds too if it is not there. Fails with kNotEmpty rather than destroy anything.
  Result<void> remove_bucket(const std::string& bucket);

  // Ends the calls in progress and all later ones.
  void cancel() { cancelled_ = true; }
  bool is_cancelled() const { return cancelled_; }
  uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  Result<void> bucket_operation(const std::string& bucket, http::Query query);

  const Uuid peer_;
  SignedClient client_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

}  // namespace xlfs
