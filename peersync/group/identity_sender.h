#pragma once

#include "peersync/iam/registry.h"
#include "peersync/replication/wire/peer_client.h"

namespace xlfs {

constexpr std::string_view kPeerIdentitiesPath = "/minio/xlfs/peer/v2/identities";

// Sends identities between xlfs sites. While both daemons run, the receiver remembers how far the
// sender has got, so only changes are sent. After a restart all are sent once. Thread-safe.
class IdentitySender {
 public:
  explicit IdentitySender(iam::Registry& registry) : registry_(registry) {}

  Result<void> send(PeerClient& peer);
  // GET and PUT kPeerIdentitiesPath. Both give the body of the reply.
  std::string position(const http::Request& request);
  Result<std::string> take(const http::Request& request, std::string_view body);

 private:
  iam::Registry& registry_;
  // Names this run of the daemon.
  const std::string run_ = Uuid::random().str();
  std::mutex mutex_;
  std::map<std::string, uint64_t, std::less<>> positions_;
};

}  // namespace xlfs
