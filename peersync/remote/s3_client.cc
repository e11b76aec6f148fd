#include "peersync/remote/s3_client.h"

#include "engine/base/digest.h"
#include "engine/base/duration.h"
#include "engine/base/interruption.h"
#include "engine/base/uuid.h"
#include "peersync/auth/request_signing.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/xml.h"

namespace xlfs::remote {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackoff = 25ms;
constexpr milliseconds kLongestBackoff = 2s;
constexpr milliseconds kLongestStall = 30s;
constexpr milliseconds kSlowStall = 5min;
constexpr milliseconds kLongestConnect = 5s;
constexpr milliseconds kRedirectionLifetime = 5min;
constexpr milliseconds kToleratedSkew = 15min;
constexpr int kMaxCorrections = 3;

// A field of the error in the reply's body, or "".
std::string error_field(const http::ClientResponse& reply, std::string_view name) {
  const auto document = parse_xml(reply.body, "Error");
  return document ? std::string(document->text_of(name)) : "";
}

// After such a conflict the upload cannot be completed any more, and has to be made again.
bool is_lost_upload(const S3Request& request, const http::ClientResponse& reply) {
  return reply.status == 409 && request.method == "POST" && request.query.contains("uploadId") &&
         error_field(reply, "Code") == "ConditionalRequestConflict";
}

// A site that only asks for a slower pace has not failed. The reply to a HEAD has no body to say
// so, but unlike that of a load balancer without servers it has a request id.
bool asks_to_slow_down(const S3Request& request, const http::ClientResponse& reply) {
  if (reply.status < 500) return true;
  const std::string_view stated = reply.headers.get("X-Minio-Error-Code");
  if (request.method != "HEAD" || !stated.empty())
    return stated == "SlowDown" || error_field(reply, "Code") == "SlowDown";
  return reply.status == 503 && reply.headers.has("x-amz-request-id");
}

// Fetching credentials is costly, so a plain refusal by a policy is no reason for it.
bool may_be_outdated(const AwsProfile& profile, const http::ClientResponse& reply) {
  return (reply.status == 400 || reply.status == 403) &&
         (!profile.is_fetched || error_field(reply, "Code") != "AccessDenied" ||
          error_field(reply, "Message").find("xpired") != std::string::npos);
}

// The last two labels of a URL's host, or all of it if that is an address.
std::string domain_of(const http::Endpoint& endpoint) {
  std::string host = to_lower(http::HostAndPort::parse(endpoint.authority())->host);
  if (is_address(host)) return host;
  const size_t last_dot = host.rfind('.');
  return last_dot == 0 || last_dot == host.npos ? host
                                                : host.substr(host.rfind('.', last_dot - 1) + 1);
}

bool is_passing_failure(const http::ClientResponse& reply) {
  if (reply.status == 400 || reply.status == 409) {
    const std::string code = error_field(reply, "Code");
    return code == "RequestTimeout" || code == "IncompleteBody" || code == "OperationAborted" ||
           code == "ConditionalRequestConflict";
  }
  return reply.status == 408 || reply.status == 429 || reply.status == 500 ||
         (reply.status >= 502 && reply.status <= 504);
}

bool names_bucket_in_host(Addressing addressing, const http::Endpoint& site,
                          std::string_view bucket) {
  if (bucket.empty() || addressing == Addressing::kPath) return false;
  // A wildcard certificate does not cover a name with dots.
  return addressing == Addressing::kVirtualHost ||
         (site.url.ends_with(".amazonaws.com") && bucket.find('.') == std::string_view::npos);
}

}  // namespace

Product product_of(const http::ClientResponse& reply) {
  const std::string_view server = reply.headers.get("Server");
  if (server == "xlfs" || reply.headers.has(kSiteHeader)) return Product::kXlfs;
  if (server == "AmazonS3") return Product::kAws;
  if (server.starts_with("MinIO")) return Product::kMinio;
  const bool is_ceph =
      server.starts_with("Ceph") || reply.headers.get("x-amz-request-id").starts_with("tx00000");
  return is_ceph ? Product::kCeph : Product::kUnknown;
}

bool is_address(std::string_view host) {
  return host.find(':') != host.npos || host.find_first_not_of("0123456789.") == host.npos;
}

Result<Addressing> parse_addressing(std::string_view word) {
  if (word == "auto") return Addressing::kAuto;
  if (word == "path") return Addressing::kPath;
  if (word == "virtual") return Addressing::kVirtualHost;
  return invalid("addressing is auto, path or virtual");
}

S3Client::S3Client(ClientOptions options, const Clock& clock, const Logger& logger)
    : options_(std::move(options)),
      clock_(clock),
      logger_(logger),
      stall_(std::clamp<milliseconds>(options_.outage_wait / std::ssize(options_.endpoints), 1s,
                                      kLongestStall)),
      credentials_(options_.sources, options_.profile, clock, logger) {
  regions_[""] = options_.profile.region.empty() ? sigv4::kDefaultRegion : options_.profile.region;
}

Result<http::ClientResponse> S3Client::call(const S3Request& request) {
  std::optional<SteadyTime> deadline;
  milliseconds backoff = kFirstBackoff;
  int corrections = 0;
  for (size_t failures = 0;;) {
    std::unique_lock lock(mutex_);
    const size_t site = site_;
    ++status_.requests;
    status_.retries += failures > 0 ? 1 : 0;
    lock.unlock();

    const auto profile = credentials_.current();
    const SteadyTime sent_at = steady_now();
    Result<http::ClientResponse> reply =
        profile ? attempt(request, site, **profile) : profile.error();
    if (reply && (reply->ok() || !is_passing_failure(*reply) || is_lost_upload(request, *reply))) {
      note_answer();
      if (reply->ok()) {
        product_ = product_of(*reply);
        takes_patches_ = reply->headers.has(kSiteHeader);
        return reply;
      }
      if (corrections++ < kMaxCorrections &&
          (follow_redirection(request, site, *reply) || learn_region(request, *reply) ||
           (may_be_outdated(**profile, *reply) &&
            credentials_.has_other_than(*profile, sent_at)))) {
        continue;
      }
      return explain(request, *reply);
    }
    const bool is_silent = reply.is(ErrorCode::kTimedOut);
    if (!reply && !is_silent && !reply.is(ErrorCode::kUnavailable)) return reply;

    const Error failure = reply ? Error(ErrorCode::kUnavailable, options_.endpoints[site].url,
                                        " answers ", error_from_reply(*reply).message)
                                : Error(ErrorCode::kUnavailable, reply.error().message);
    const bool tried_all = ++failures % options_.endpoints.size() == 0;
    const bool is_busy = reply && asks_to_slow_down(request, *reply);
    if (!is_busy) note_failure(site, failure, tried_all);
    if (!request.repeats) return failure;
    if (!deadline) deadline = steady_now() + options_.outage_wait - (is_silent ? stall_ : 0ms);
    if (!tried_all && !is_busy) continue;

    const auto left = std::chrono::ceil<milliseconds>(*deadline - steady_now());
    if (!request.waits || left <= 0ms) {
      // A 500 may concern this key alone, and must not pass for an outage that stops other writes.
      if (reply && reply->status == 500)
        return Error(ErrorCode::kIo, explain(request, *reply).message);
      return failure;
    }
    const milliseconds jitter(random_u64() % static_cast<uint64_t>(backoff.count()));
    XLFS_TRY(pause_for(std::min(left, (backoff + jitter) / 2)));
    backoff = std::min(backoff * 2, kLongestBackoff);
  }
}

Result<http::ClientResponse> S3Client::attempt(const S3Request& request, size_t site,
                                               const AwsProfile& profile) {
  bool is_interrupted = false;
  SteadyTime next_poll = steady_now() + kInterruptionPoll;
  http::ClientRequest wire{.method = request.method,
                           .path = concat('/', request.key),
                           .query = request.query,
                           .headers = request.headers,
                           .body = request.body,
                           .connect_timeout = std::min(stall_, kLongestConnect),
                           .stall_timeout = request.is_slow ? kSlowStall : stall_,
                           .cancelled = [&] {
                             if (steady_now() < next_poll) return false;
                             next_poll = steady_now() + kInterruptionPoll;
                             return is_interrupted = Interruption::requested();
                           }};
  if (request.prepare) request.prepare(wire);
  const auto [url, host_names_bucket] = address_of(request.bucket, site);
  if (!host_names_bucket && !request.bucket.empty()) {
    wire.path = concat('/', request.bucket, request.key.empty() ? "" : wire.path);
  }
  http::Client& client = client_for(url);

  if (!profile.session_token.empty()) {
    wire.headers.set("X-Amz-Security-Token", profile.session_token);
  }
  // The signature covers a stream through the checksum in its headers.
  sigv4::sign(wire, client.endpoint(), profile.credentials, region_of(request.bucket),
              wire.stream ? std::string(sigv4::kUnsignedPayload) : to_hex(sha256(wire.body)),
              clock_.now());

  Result<http::ClientResponse> reply = client.send(wire);
  if (is_interrupted) return interrupted();
  if (!reply) return reply;
  if (request.is_slow && reply->ok()) {
    const std::string code = error_field(*reply, "Code");
    if (!code.empty()) reply->status = code == "PreconditionFailed" ? 412 : 500;
  }
  const auto length = parse_integer<uint64_t>(reply->headers.get("Content-Length"));
  const std::lock_guard lock(mutex_);
  status_.sent_bytes += wire.stream_bytes + wire.body.size();
  status_.received_bytes += wire.sink ? length.value_or(0) : reply->body.size();
  return reply;
}

std::pair<std::string, bool> S3Client::address_of(const std::string& bucket, size_t site) const {
  std::string url = options_.endpoints[site].url;
  const bool in_host = names_bucket_in_host(options_.addressing, options_.endpoints[site], bucket);
  if (in_host) url.insert(url.find("//") + 2, bucket + '.');
  const std::lock_guard lock(mutex_);
  const auto moved = redirections_.find(bucket);
  if (moved == redirections_.end() || moved->second.second < steady_now()) return {url, in_host};
  url = moved->second.first;
  return {url, url.substr(url.find("//") + 2).starts_with(bucket + '.')};
}

// AWS redirects the requests for a new bucket to its region. A request holds the files' bytes and
// a session token, so it goes to no other domain, and never from https to http.
bool S3Client::follow_redirection(const S3Request& request, size_t site,
                                  const http::ClientResponse& reply) {
  if (reply.status != 307 || request.bucket.empty()) return false;
  const std::string_view place = reply.headers.get("Location");
  const auto target = http::Endpoint::parse(place.substr(0, place.find('/', place.find("//") + 2)));
  const http::Endpoint& own = options_.endpoints[site];
  if (!target || target->url.starts_with("https:") != own.url.starts_with("https:") ||
      domain_of(*target) != domain_of(own)) {
    return false;
  }
  learn_region(request, reply);
  const std::lock_guard lock(mutex_);
  redirections_[request.bucket] = {target->url, steady_now() + kRedirectionLifetime};
  return true;
}

http::Client& S3Client::client_for(const std::string& url) {
  const std::lock_guard lock(mutex_);
  return clients_.try_emplace(url, http::Endpoint{.url = url, .obeys_proxy_variables = true})
      .first->second;
}

std::string S3Client::region_of(std::string_view bucket) const {
  const std::lock_guard lock(mutex_);
  return std::string(value_of(regions_, regions_.contains(bucket) ? bucket : ""));
}

bool S3Client::learn_region(const S3Request& request, const http::ClientResponse& reply) {
  if (reply.status != 301 && reply.status != 307 && reply.status != 400) return false;
  std::string region(reply.headers.get("x-amz-bucket-region"));
  if (region.empty()) region = error_field(reply, "Region");
  if (region.empty() || region != http::encode_component(region) ||
      region == region_of(request.bucket)) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  regions_[request.bucket] = std::move(region);
  return true;
}

Error S3Client::explain(const S3Request& request, const http::ClientResponse& reply) const {
  Error error = error_from_reply(reply);
  const std::string code = error_field(reply, "Code");
  const auto their_time = http::parse_date(reply.headers.get("Date"));
  const auto skew =
      std::chrono::floor<milliseconds>(clock_.now() - their_time.value_or(clock_.now()));
  if (code == "RequestTimeTooSkewed" || (reply.status == 403 && abs(skew) > kToleratedSkew)) {
    error.message = concat("this host's clock is ", format_duration(abs(skew)),
                           skew > 0ms ? " ahead of" : " behind",
                           " the store's, which refuses such a skew; set both by NTP");
  } else if (code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" ||
             code.find("Token") != std::string::npos) {
    error = {ErrorCode::kAccessDenied, "the store refuses the credentials (", printable(code),
             "); check ", options_.profile.origin};
  } else if (reply.status >= 300 && reply.status < 400) {
    error = {ErrorCode::kIo, "the store redirects to another endpoint; mount the URL of the ",
             "region ", region_of(request.bucket)};
  } else if (code == "MetadataTooLarge") {
    error.code = ErrorCode::kTooLarge;
  } else if (code == "NoSuchUpload" || is_lost_upload(request, reply)) {
    error.code = ErrorCode::kStale;
  } else if (code == "InvalidObjectState") {
    error = {ErrorCode::kNotPermitted, "it is archived; have the store restore it first"};
  } else if (reply.status == 501) {
    error.code = ErrorCode::kUnsupported;
  } else if (reply.status == 416) {
    error.code = ErrorCode::kOutOfRange;
  }
  if (!request.bucket.empty()) {
    error.message = concat(request.bucket, '/', request.key, ": ", error.message);
  }
  return error;
}

void S3Client::note_answer() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(status_.offline_since, std::nullopt)) return;
  status_.failure.clear();
  logger_.info(options_.endpoints[site_].url, " answers again");
}

void S3Client::note_failure(size_t site, const Error& error, bool tried_all) {
  const std::lock_guard lock(mutex_);
  redirections_.clear();
  const bool moves_on = site == site_ && options_.endpoints.size() > 1;
  if (moves_on) site_ = (site + 1) % options_.endpoints.size();
  if (!status_.offline_since && (tried_all || moves_on)) {
    logger_.warn(error.message, tried_all ? "" : "; moving to ",
                 tried_all ? "" : options_.endpoints[site_].url);
  }
  if (!tried_all) return;
  if (!status_.offline_since) status_.offline_since = clock_.now();
  status_.failure = error.message;
}

ClientStatus S3Client::status() const {
  const std::lock_guard lock(mutex_);
  ClientStatus status = status_;
  status.url = options_.endpoints[site_].url;
  return status;
}

}  // namespace xlfs::remote
