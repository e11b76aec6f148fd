#include "peersync/gateway/request_counter.h"

#include <array>

#include "peersync/gateway/route.h"

namespace xlfs {
namespace {

// A bucket that is removed other than over S3 stays listed, so the list needs a limit.
constexpr size_t kMaxCountedBuckets = 1000;

struct OperationName {
  Route::Target target;
  std::string_view method;
  std::string_view selector;
  std::string_view name;
};

constexpr auto kOfObject = Route::Target::kObject;
constexpr auto kOfBucket = Route::Target::kBucket;
constexpr auto kOperationNames = std::to_array<OperationName>({
    {kOfObject, "GET", "", "GetObject"},
    {kOfObject, "PUT", "", "PutObject"},
    {kOfObject, "HEAD", "", "HeadObject"},
    {kOfObject, "DELETE", "", "DeleteObject"},
    {kOfObject, "POST", "uploads", "NewMultipartUpload"},
    {kOfObject, "PUT", "uploadId", "PutObjectPart"},
    {kOfObject, "GET", "uploadId", "ListObjectParts"},
    {kOfObject, "POST", "uploadId", "CompleteMultipartUpload"},
    {kOfObject, "DELETE", "uploadId", "AbortMultipartUpload"},
    {kOfObject, "GET", "tagging", "GetObjectTagging"},
    {kOfObject, "PUT", "tagging", "PutObjectTagging"},
    {kOfObject, "DELETE", "tagging", "DeleteObjectTagging"},
    {kOfObject, "PUT", "retention", "PutObjectRetention"},
    {kOfObject, "PUT", "legal-hold", "PutObjectLegalHold"},
    {kOfBucket, "GET", "", "ListObjectsV1"},
    {kOfBucket, "GET", "versions", "ListObjectVersions"},
    {kOfBucket, "GET", "uploads", "ListMultipartUploads"},
    {kOfBucket, "POST", "delete", "DeleteMultipleObjects"},
    {kOfBucket, "POST", "", "PostPolicyBucket"},
    {kOfBucket, "HEAD", "", "HeadBucket"},
    {kOfBucket, "GET", "location", "GetBucketLocation"},
    {kOfBucket, "PUT", "", "PutBucket"},
    {kOfBucket, "DELETE", "", "DeleteBucket"},
    {Route::Target::kService, "GET", "", "ListBuckets"},
});

void add_request(RequestCounts& counts, const http::Request& request,
                 const http::Response& response) {
  ++counts.total;
  if (response.status >= 400) {
    ++(response.status >= 500 ? counts.server_errors : counts.client_errors);
    return;
  }
  counts.received_bytes += request.body_bytes.value_or(0);
  if (request.method == "HEAD") return;
  counts.sent_bytes += response.stream_bytes.value_or(response.body.size());
}

}  // namespace

std::string_view operation_of(const Route& route, const http::Request& request) {
  for (const OperationName& known : kOperationNames) {
    if (known.target != route.target || known.method != request.method ||
        known.selector != route.selector) {
      continue;
    }
    if (known.name == "ListObjectsV1" && request.query.contains("list-type"))
      return "ListObjectsV2";
    if (request.method == "PUT" && request.headers.has("x-amz-copy-source")) {
      if (known.name == "PutObject") return "CopyObject";
      if (known.name == "PutObjectPart") return "CopyObjectPart";
    }
    return known.name;
  }
  return "Other";
}

void RequestCounter::count(std::string_view operation, const http::Request& request,
                           const http::Response& response, std::chrono::nanoseconds took) {
  const std::string_view path = std::string_view(request.path).substr(1);
  const std::string_view bucket = path.substr(0, path.find('/'));

  const std::lock_guard lock(mutex_);
  add_request(totals_.counts[operation], request, response);
  latencies_[operation].record(took);
  auto listed = totals_.buckets.find(bucket);
  if (response.status < 300 && operation == "DeleteBucket") {
    if (listed != totals_.buckets.end()) totals_.buckets.erase(listed);
    return;
  }
  if (listed == totals_.buckets.end()) {
    if (bucket.empty() || response.status >= 300 || totals_.buckets.size() >= kMaxCountedBuckets) {
      return;
    }
    listed = totals_.buckets.try_emplace(std::string(bucket)).first;
  }
  add_request(listed->second[operation], request, response);
}

RequestTotals RequestCounter::totals() {
  const std::lock_guard lock(mutex_);
  RequestTotals totals = totals_;
  for (const auto& [operation, histogram] : latencies_) {
    totals.latencies[operation] = histogram.counts();
  }
  return totals;
}

}  // namespace xlfs
