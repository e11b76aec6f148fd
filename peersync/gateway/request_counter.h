#pragma once

#include <map>
#include <mutex>

#include "engine/base/histogram.h"
#include "peersync/http/message.h"

namespace xlfs {

struct Route;

struct RequestCounts {
  uint64_t total = 0;
  uint64_t client_errors = 0;
  uint64_t server_errors = 0;
  // The stated lengths of the bodies of requests that succeeded, and of their replies.
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
};

struct RequestTotals {
  // By the name of an S3 operation, such as "PutObject".
  template <typename Value>
  using ByOperation = std::map<std::string_view, Value>;

  ByOperation<RequestCounts> counts;
  // How long the requests took until their replies' headers were ready.
  ByOperation<LatencyCounts> latencies;
  // A bucket is listed from its first success until it is deleted over S3.
  std::map<std::string, ByOperation<RequestCounts>, std::less<>> buckets;
};

// MinIO's name for a common S3 operation, or "Other".
std::string_view operation_of(const Route& route, const http::Request& request);

// Counts S3 requests. Thread-safe.
class RequestCounter {
 public:
  void count(std::string_view operation, const http::Request& request,
             const http::Response& response, std::chrono::nanoseconds took);
  RequestTotals totals();

 private:
  std::mutex mutex_;
  // Its `latencies` stay empty. totals() fills them in from `latencies_`.
  RequestTotals totals_;
  RequestTotals::ByOperation<LatencyHistogram> latencies_;
};

}  // namespace xlfs
