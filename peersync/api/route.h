#pragma once

#include "peersync/auth/access.h"
#include "peersync/auth/payload.h"

namespace xlfs {

// A request that has been authenticated and authorised.
struct Call {
  const http::Request& request;
  Caller caller;
  // For S3 routes.
  std::string bucket;
  std::string key;
  // Unread if the route streams its body.
  Payload& payload;
  // Otherwise all of the body, verified.
  std::string body;

  std::string_view header(std::string_view name) const { return request.headers.get(name); }
  std::string_view parameter(std::string_view name) const { return request.parameter(name); }
};

struct Route {
  // What the path names: one fixed path, or in S3 the service, a bucket or an object.
  enum class Target { kPath, kService, kBucket, kObject };

  std::string method;
  Target target = Target::kPath;
  // For kPath the path. Otherwise a query parameter that must be present, if any; of the routes
  // that match, the first one added is taken.
  std::string selector;
  // What the caller must be allowed, in IAM's terms.
  std::string_view action;
  std::function<Result<http::Response>(Call&)> handler;
  // The other query parameters that an S3 route honours. Any more are refused.
  std::vector<std::string_view> parameters;
  bool streams_body = false;
  size_t max_body_bytes = size_t{4} << 20;
  // The x-amz-checksum headers describe an object rather than this request's body.
  bool checksums_object = false;
};

}  // namespace xlfs
