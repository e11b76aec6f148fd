#pragma once

#include <atomic>

#include "engine/base/logger.h"
#include "peersync/http/client.h"
#include "peersync/remote/credential_cache.h"
#include "peersync/remote/waiting.h"

namespace xlfs::remote {

// Whether a bucket is named in the path or in the host. kAuto uses the host for AWS alone.
enum class Addressing { kAuto, kPath, kVirtualHost };
// Takes "auto", "path" or "virtual".
Result<Addressing> parse_addressing(std::string_view word);

// Whether a host is given by its IP address rather than by a name.
bool is_address(std::string_view host);

struct ClientOptions {
  // The sites of one store, in the order of preference.
  std::vector<http::Endpoint> endpoints;
  // Absent if the credentials are never renewed.
  std::optional<AwsSources> sources;
  // The profile to start with.
  AwsProfile profile;
  Addressing addressing = Addressing::kAuto;
  // How long a request is tried again while no site serves it.
  std::chrono::milliseconds outage_wait = 60s;
};

struct S3Request {
  std::string method = "GET";
  // Both may be empty.
  std::string bucket;
  std::string key;
  http::Query query;
  http::Headers headers;
  std::string body;
  // May be empty. Sets a fresh stream or sink for each attempt.
  std::function<void(http::ClientRequest&)> prepare;
  // Set for a copy or the end of an upload. The server may then be silent for long, and may report
  // an error in a reply of status 200.
  bool is_slow = false;
  // If false, each site is asked just once.
  bool waits = true;
  // If false, a request that may have taken effect is not sent again.
  bool repeats = true;
};

// The program behind a URL, as far as its replies tell.
enum class Product { kUnknown, kXlfs, kAws, kMinio, kCeph };
Product product_of(const http::ClientResponse& reply);

struct ClientStatus {
  std::string url;
  // Set while no site serves, with the last failure.
  std::optional<Timestamp> offline_since;
  std::string failure;
  uint64_t requests = 0;
  uint64_t retries = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
};

// Signs requests and sees them through: it retries with backoff, moves to the next site when one
// fails, learns each bucket's region, follows a redirection and renews expired credentials.
// Thread-safe.
class S3Client {
 public:
  // The clock and logger must outlive the client.
  S3Client(ClientOptions options, const Clock& clock, const Logger& logger);

  // Gives a reply of 2xx, or the error that the store answered with. Without an answer, it fails
  // with kUnavailable or kInterrupted, and the request may or may not have taken effect.
  Result<http::ClientResponse> call(const S3Request& request);

  std::string region_of(std::string_view bucket) const;
  ClientStatus status() const;
  // The program that sent the last reply of 2xx.
  Product product() const { return product_; }
  // Whether that was an xlfs site that takes patches.
  bool takes_patches() const { return takes_patches_; }

 private:
  Result<http::ClientResponse> attempt(const S3Request& request, size_t site,
                                       const AwsProfile& profile);
  // The URL that the bucket's requests go to, and whether its host names the bucket.
  std::pair<std::string, bool> address_of(const std::string& bucket, size_t site) const;
  bool follow_redirection(const S3Request& request, size_t site, const http::ClientResponse& reply);
  http::Client& client_for(const std::string& url);
  bool learn_region(const S3Request& request, const http::ClientResponse& reply);
  Error explain(const S3Request& request, const http::ClientResponse& reply) const;
  void note_answer();
  void note_failure(size_t site, const Error& error, bool tried_all);

  const ClientOptions options_;
  const Clock& clock_;
  const Logger& logger_;
  // How long a site may be silent before the next is tried.
  const std::chrono::milliseconds stall_;
  CredentialCache credentials_;
  std::atomic<Product> product_ = Product::kUnknown;
  std::atomic<bool> takes_patches_ = false;

  mutable std::mutex mutex_;
  // By bucket: where the store has redirected its requests, and until when that is followed.
  std::map<std::string, std::pair<std::string, SteadyTime>> redirections_;
  std::map<std::string, http::Client> clients_;
  // The region of each bucket. The entry for "" serves all other buckets.
  Metadata regions_;
  size_t site_ = 0;
  ClientStatus status_;
};

}  // namespace xlfs::remote
