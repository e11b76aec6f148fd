#include "peersync/replication/peer_client.h"

#include <thread>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "peersync/auth/access.h"
#include "peersync/http/syntax.h"
#include "peersync/site/documents.h"

namespace xlfs {
namespace {

using std::chrono::steady_clock;

// A transfer that was held up may make good this much of its allowance.
constexpr std::chrono::milliseconds kBurst(50);

}  // namespace

PeerClient::PeerClient(http::Endpoint endpoint, const Uuid& peer, std::string secret,
                       const Clock& clock)
    : peer_(peer),
      client_(std::move(endpoint), Credentials{std::string(kReplicatorAccount), std::move(secret)},
              clock) {}

// Counts a body as it goes, so that the rate is right during a long transfer.
class PeerClient::PacedBody : public http::BodyReader {
 public:
  PacedBody(PeerClient& client, http::BodyReader& source, std::function<bool()> given_up)
      : client_(client), source_(source), given_up_(std::move(given_up)) {}

  Result<size_t> read(std::span<char> out) override {
    const size_t count = XLFS_TRY(source_.read(out));
    client_.pay_for(count, given_up_);
    client_.sent_bytes_ += count;
    return count;
  }

 private:
  PeerClient& client_;
  http::BodyReader& source_;
  const std::function<bool()> given_up_;
};

void PeerClient::pay_for(size_t size_bytes, const std::function<bool()>& given_up) {
  const uint64_t limit = bandwidth_;
  if (limit == 0) return;
  const std::chrono::nanoseconds price(size_bytes * 1'000'000'000 / limit);
  std::unique_lock lock(mutex_);
  const auto until = paid_until_ = std::max(paid_until_, steady_clock::now() - kBurst) + price;
  lock.unlock();
  while (steady_clock::now() < until && bandwidth_ == limit && !given_up()) {
    std::this_thread::sleep_until(std::min(until, steady_clock::now() + kBurst));
  }
}

void PeerClient::limit_bandwidth(uint64_t bytes_per_s) {
  const std::lock_guard lock(mutex_);
  if (bandwidth_.exchange(bytes_per_s) != bytes_per_s) paid_until_ = {};
}

Result<http::ClientResponse> PeerClient::exchange(http::ClientRequest request, bool is_data) {
  const auto given_up = [this, began = interruptions_.load()] {
    return cancelled_ || interruptions_ != began;
  };
  const Error interrupted{ErrorCode::kUnavailable, std::string(kInterrupted)};
  if (given_up()) return interrupted;
  request.cancelled = [given_up, own = std::move(request.cancelled)] {
    return given_up() || (own && own());
  };
  std::string held;
  if (is_data && bandwidth_ != 0 && !request.body.empty()) held = std::exchange(request.body, {});
  http::MemoryReader held_reader(held);
  if (!held.empty()) {
    request.stream = &held_reader;
    request.stream_bytes = held.size();
  }
  std::optional<PacedBody> paced;
  if (request.stream != nullptr) request.stream = &paced.emplace(*this, *request.stream, given_up);

  const uint64_t size_bytes = request.body.size();
  auto reply = client_.send(std::move(request));
  if (reply && is_data) sent_bytes_ += size_bytes;
  if (!reply && given_up()) return interrupted;
  return reply;
}

Result<http::ClientResponse> PeerClient::send(http::ClientRequest request) {
  return exchange(std::move(request), false);
}

Result<http::ClientResponse> PeerClient::send_data(http::ClientRequest request) {
  return exchange(std::move(request), true);
}

Result<http::ClientResponse> PeerClient::call(http::ClientRequest request) {
  http::ClientResponse reply = XLFS_TRY(send(std::move(request)));
  if (!reply.ok()) return error_from_reply(reply);
  return reply;
}

Result<PeerClient::Identity> PeerClient::greet() {
  http::ClientRequest request = site_request("GET", "metainfo");
  request.connect_timeout = std::chrono::seconds(2);
  request.stall_timeout = std::chrono::seconds(10);
  const http::ClientResponse reply = XLFS_TRY(call(std::move(request)));
  const Greeting greeting = XLFS_TRY(parse_greeting(reply.body));
  if (greeting.deployment_id == peer_) {
    return Identity{greeting.is_xlfs, http::parse_date(reply.headers.get("date"))};
  }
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
