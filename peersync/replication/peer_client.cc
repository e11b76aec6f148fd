#include "peersync/replication/peer_client.h"

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "peersync/auth/access.h"
#include "peersync/site/documents.h"

namespace xlfs {

PeerClient::PeerClient(http::Endpoint endpoint, const Uuid& peer, std::string secret,
                       const Clock& clock)
    : peer_(peer),
      client_(std::move(endpoint), Credentials{std::string(kReplicatorAccount), std::move(secret)},
              clock) {}

Result<http::ClientResponse> PeerClient::send(http::ClientRequest request) {
  if (cancelled_) return Error{ErrorCode::kUnavailable, "this site is stopping"};
  request.cancelled = [this] { return cancelled_.load(); };
  const uint64_t size_bytes = request.body.size() + request.stream_bytes;
  auto reply = client_.send(std::move(request));
  if (reply) sent_bytes_ += size_bytes;
  return reply;
}

Result<http::ClientResponse> PeerClient::call(http::ClientRequest request) {
  http::ClientResponse reply = XLFS_TRY(send(std::move(request)));
  if (!reply.ok()) return error_from_reply(reply);
  return reply;
}

Result<bool> PeerClient::greet() {
  http::ClientRequest request = site_request("GET", "metainfo");
  request.connect_timeout = std::chrono::seconds(2);
  request.stall_timeout = std::chrono::seconds(10);
  const Greeting greeting = XLFS_TRY(parse_greeting(XLFS_TRY(call(std::move(request))).body));
  if (greeting.deployment_id == peer_) return greeting.is_xlfs;
  return Error{
      ErrorCode::kStale,
      concat(client_.endpoint().url, " is no longer the site that joined, or has left the group")};
}

Result<void> PeerClient::bucket_operation(const std::string& bucket, http::Query query) {
  http::ClientRequest request = site_request("PUT", "peer/bucket-ops");
  request.query.merge(query);
  request.query["bucket"] = bucket;
  XLFS_TRY(call(std::move(request)));
  return {};
}

Result<void> PeerClient::make_bucket(const std::string& bucket, Timestamp created_at) {
  XLFS_TRY(bucket_operation(
      bucket, {{"operation", "make-with-versioning"}, {"createdAt", format_rfc3339(created_at)}}));
  return bucket_operation(bucket, {{"operation", "configure-replication"}});
}

Result<void> PeerClient::remove_bucket(const std::string& bucket) {
  auto removed = bucket_operation(bucket, {{"operation", "delete-bucket"}});
  return removed.is(ErrorCode::kNoSuchBucket) ? Result<void>() : removed;
}

}  // namespace xlfs
