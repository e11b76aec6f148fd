#include "peersync/replication/wire/peer_client.h"

#include <thread>

#include "engine/base/time_format.h"
#include "peersync/auth/access.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/replication/wire/greeting.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs {

PeerClient::PeerClient(const Caller& caller, const http::Endpoint& endpoint, const Uuid& peer,
                       const std::string& group_secret, bool is_xlfs)
    : caller_(caller),
      peer_(peer),
      group_secret_(group_secret),
      is_xlfs_(is_xlfs),
      client_(endpoint, Credentials{std::string(kReplicatorAccount), group_secret}, caller.clock),
      sealed_client_(endpoint) {}

Credentials PeerClient::credentials() const {
  return {std::string(kReplicatorAccount),
          is_xlfs_ ? std::string(kSealedCallPassword) : group_secret_};
}

Result<http::ClientResponse> PeerClient::send_as_xlfs(http::ClientRequest request) {
  if (caller_.secrets.secret_for(peer_).empty()) {
    XLFS_TRY(pair_with(sealed_client_, caller_.secrets, {caller_.site, peer_, group_secret_},
                       caller_.clock.now()));
  }
  if (!has_term_headers(request.headers))
    set_term_headers(request.headers, caller_.terms.standing());
  return send_sealed(sealed_client_, {caller_.site, peer_, caller_.secrets.secret_for(peer_)},
                     caller_.clock.now(), std::move(request));
}

Result<void> PeerClient::renew_secret() {
  if (!XLFS_TRY(greet()).is_xlfs) {
    return Error(
        ErrorCode::kUnsupported,
        "MinIO keeps the first secret that it is given, so a MinIO peer's cannot be renewed");
  }
  XLFS_TRY(caller_.secrets.renew(peer_, [this](std::string public_key) -> Result<std::string> {
    return XLFS_TRY(call({.method = "POST",
                          .path = std::string(kRenewalPath),
                          .body = std::move(public_key)}))
        .body;
  }));
  // The first call under the new secret makes the peer drop the old one.
  XLFS_TRY(greet());
  return {};
}

// Paces and counts a body while it is read, so that the rate is right during a long transfer.
class PeerClient::PacedBody : public http::BodyReader {
 public:
  PacedBody(PeerClient& client, http::BodyReader& source, std::function<bool()> given_up)
      : client_(client), source_(source), given_up_(std::move(given_up)) {}

  Result<size_t> read(std::span<char> out) override {
    const size_t count = XLFS_TRY(source_.read(out));
    client_.bandwidth_.await(count, given_up_);
    client_.sent_bytes_ += count;
    return count;
  }

 private:
  PeerClient& client_;
  http::BodyReader& source_;
  const std::function<bool()> given_up_;
};

Result<http::ClientResponse> PeerClient::send(http::ClientRequest request, Content content) {
  const bool is_data = content == Content::kData;
  const auto given_up = [this, began = interruptions_.load()] {
    return cancelled_ || interruptions_ != began;
  };
  const Error interrupted{ErrorCode::kUnavailable, kInterrupted};
  if (given_up()) return interrupted;
  request.cancelled = [given_up, own = std::move(request.cancelled)] {
    return given_up() || (own && own());
  };
  std::string held;
  if (is_data && bandwidth() != 0 && !request.body.empty()) held = std::exchange(request.body, {});
  http::MemoryReader held_reader(held);
  if (!held.empty()) {
    request.stream = &held_reader;
    request.stream_bytes = held.size();
  }
  std::optional<PacedBody> paced;
  if (request.stream != nullptr) request.stream = &paced.emplace(*this, *request.stream, given_up);

  const uint64_t size_bytes = request.body.size();
  auto reply = is_xlfs_ ? send_as_xlfs(std::move(request)) : client_.send(std::move(request));
  if (reply && is_data) sent_bytes_ += size_bytes;
  if (!reply && given_up()) return interrupted;
  return reply;
}

Result<http::ClientResponse> PeerClient::call(http::ClientRequest request, Content content) {
  http::ClientResponse reply = XLFS_TRY(send(std::move(request), content));
  if (!reply.ok()) return error_from_reply(reply);
  return reply;
}

Result<PeerClient::Identity> PeerClient::identity_in(const http::ClientResponse& reply) const {
  if (!reply.ok()) return error_from_reply(reply);
  const Greeting greeting = XLFS_TRY(parse_greeting(reply.body));
  if (greeting.deployment_id == peer_)
    return Identity{greeting.is_xlfs, http::parse_date(reply.headers.get("date"))};
  return Error(ErrorCode::kStale, client_.endpoint().url,
               " is no longer the site that joined, or has left the group");
}

// xlfs may have replaced MinIO on the peer's drives, or the reverse, so this tries both protocols.
Result<PeerClient::Identity> PeerClient::greet(const std::function<bool()>& cancelled) {
  http::ClientRequest request = site_request("GET", "metainfo");
  request.connect_timeout = 2s;
  request.stall_timeout = 10s;
  request.cancelled = [&, began = interruptions_.load()] {
    return cancelled_ || interruptions_ != began || (cancelled && cancelled());
  };
  const auto greet_as_xlfs = [&]() -> Result<Identity> {
    auto reply = send_as_xlfs(request);
    // The peer may not have finished its half of the pairing, so pair again.
    if (reply.is(ErrorCode::kAccessDenied) &&
        pair_with(sealed_client_, caller_.secrets, {caller_.site, peer_, group_secret_},
                  caller_.clock.now())) {
      reply = send_as_xlfs(request);
    }
    return identity_in(XLFS_TRY(reply));
  };

  Result<Identity> identity = Identity();
  if (is_xlfs_ && ((identity = greet_as_xlfs()) || identity.is(ErrorCode::kTimedOut)))
    return identity;
  const auto reply = client_.send(request);
  if (!reply) return is_xlfs_ ? identity : reply.error();
  if (!reply->headers.has(kSiteHeader)) {
    identity = identity_in(*reply);
  } else if (!is_xlfs_) {
    identity = greet_as_xlfs();
  }
  if (identity) is_xlfs_ = identity->is_xlfs;
  return identity;
}

Result<void> PeerClient::bucket_operation(const std::string& bucket, http::Query query) {
  http::ClientRequest request = site_request("PUT", "peer/bucket-ops");
  request.query.merge(query);
  request.query["bucket"] = bucket;
  XLFS_TRY(call(std::move(request)));
  return {};
}

Result<void> PeerClient::make_bucket(const BucketInfo& bucket) {
  http::Query make = {{"operation", "make-with-versioning"},
                      {"createdAt", format_rfc3339(bucket.created_at)}};
  if (bucket.object_lock) make["lockEnabled"] = "true";
  XLFS_TRY(bucket_operation(bucket.name, std::move(make)));
  return bucket_operation(bucket.name, {{"operation", "configure-replication"}});
}

Result<void> PeerClient::remove_bucket(const std::string& bucket) {
  auto removed = bucket_operation(bucket, {{"operation", "delete-bucket"}});
  return removed.is(ErrorCode::kNoSuchBucket) ? Result<void>() : removed;
}

}  // namespace xlfs
