#pragma once

#include <atomic>

#include "engine/api/object.h"
#include "peersync/auth/signed_client.h"
#include "peersync/http/bandwidth_limit.h"
#include "peersync/replication/wire/pair_secrets.h"
#include "peersync/replication/wire/terms.h"

namespace xlfs {

// Calls one peer, and counts the bytes sent. Calls to an xlfs site are sealed, and calls to MinIO
// are signed with the replicator's account. Thread-safe.
class PeerClient {
 public:
  // The message of a call that interrupt() or cancel() ended.
  static constexpr std::string_view kInterrupted = "the call to the peer was given up";

  struct Identity {
    // Whether the peer speaks xlfs's own protocol.
    bool is_xlfs = false;
    // The peer's clock, cut to whole seconds.
    std::optional<Timestamp> date;
  };

  // This site. The references must outlive the client.
  struct Caller {
    Uuid site;
    PairSecrets& secrets;
    Terms& terms;
    const Clock& clock;
  };

  // `is_xlfs` says whether the peer ran xlfs when it was last greeted.
  PeerClient(const Caller& caller, const http::Endpoint& endpoint, const Uuid& peer,
             const std::string& group_secret, bool is_xlfs);

  // Both work as SignedClient's do. kData is sent within the bandwidth limit and is counted in
  // sent_bytes(); its route must take an aws-chunked body.
  enum class Content { kControl, kData };
  Result<http::ClientResponse> send(http::ClientRequest request, Content = Content::kControl);
  Result<http::ClientResponse> call(http::ClientRequest request, Content = Content::kControl);

  // Checks that the peer is up, accepts this site's calls, and is still the site that joined.
  Result<Identity> greet(const std::function<bool()>& cancelled = {});
  Result<void> renew_secret();
  // Whether calls to the peer are encrypted, so that they may carry secrets.
  bool is_confidential() const {
    return is_xlfs_ || client_.endpoint().url.starts_with("https://");
  }
  // The credentials that the peer attributes to this site's calls.
  Credentials credentials() const;
  // Succeeds too if the peer has the bucket already.
  Result<void> make_bucket(const BucketInfo& bucket);
  // Succeeds too if the peer lacks the bucket. Fails with kNotEmpty rather than destroy anything.
  Result<void> remove_bucket(const std::string& bucket);

  // 0 for no limit.
  void limit_bandwidth(uint64_t bytes_per_s) { bandwidth_.set(bytes_per_s); }
  uint64_t bandwidth() const { return bandwidth_.bytes_per_s(); }
  // Ends the calls in progress.
  void interrupt() { ++interruptions_; }
  // Ends the calls in progress and all later ones.
  void cancel() { cancelled_ = true; }
  bool is_cancelled() const { return cancelled_; }
  uint64_t sent_bytes() const { return sent_bytes_; }
  const Uuid& peer() const { return peer_; }

 private:
  class PacedBody;

  Result<http::ClientResponse> send_as_xlfs(http::ClientRequest request);
  Result<Identity> identity_in(const http::ClientResponse& greeting) const;
  Result<void> bucket_operation(const std::string& bucket, http::Query query);

  const Caller caller_;
  const Uuid peer_;
  const std::string group_secret_;
  std::atomic<bool> is_xlfs_;
  SignedClient client_;
  http::Client sealed_client_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<uint64_t> interruptions_ = 0;
  std::atomic<uint64_t> sent_bytes_ = 0;
  http::BandwidthLimit bandwidth_;
};

}  // namespace xlfs
