#pragma once

#include "peersync/auth/access.h"
#include "peersync/auth/payload.h"

namespace xlfs {

// Who made a request, and what came of it for each key, if its path names none.
struct CallTrace {
  Caller caller;
  // A key, and why it was refused, or "".
  std::vector<std::pair<std::string, std::string>> keys;
  // The key of an upload by a form.
  std::string posted_key;
};

// A request that has been authenticated and authorised.
struct Call {
  const http::Request& request;
  const Identities& identities;
  Caller caller;
  // These two are empty unless the route is one of S3's.
  std::string bucket;
  std::string key;
  // If the route streams its body, the handler reads it from here.
  Payload& payload;
  // The whole verified body, unless the route streams it.
  std::string body;
  CallTrace* trace = nullptr;

  std::string_view header(std::string_view name) const { return request.headers.get(name); }
  std::string_view parameter(std::string_view name) const { return request.parameter(name); }

  // These check what a handler needs beyond its route's action.
  Result<void> authorize(const Access& access) const {
    return identities.authorize(caller, access, request);
  }
  Result<void> authorize(std::string_view action, std::string_view on_bucket = {},
                         std::string_view on_key = {}) const {
    return authorize(Access{action, on_bucket, on_key});
  }
  bool may(const Access& access) const { return authorize(access).ok(); }
  bool may(std::string_view action, std::string_view on_bucket = {},
           std::string_view on_key = {}) const {
    return authorize(action, on_bucket, on_key).ok();
  }
};

struct Route {
  // What the path names: one fixed path, any path with a prefix, or in S3 the service, a bucket or
  // an object.
  enum class Target { kPath, kPrefix, kService, kBucket, kObject };

  // An empty method matches every method.
  std::string method;
  Target target = Target::kPath;
  // For kPath the path, and for kPrefix its start, such as "/_iceberg/". Otherwise a query
  // parameter that must be present, if any. A route with a selector beats one without; after that,
  // the first one added is taken.
  std::string selector;
  // The IAM action that the caller must be allowed. With ?versionId, its form for versions is used.
  std::string_view action;
  std::function<Result<http::Response>(Call&)> handler;
  // The other query parameters that an S3 route honours. Any more are refused.
  std::vector<std::string_view> parameters;
  bool streams_body = false;
  size_t max_body_bytes = size_t{4} << 20;
  // The x-amz-checksum headers describe an object rather than this request's body.
  bool checksums_object = false;
  // Whether the body is encrypted with the caller's secret key on the wire. Handlers see it plain.
  bool sealed_request = false;
  bool sealed_reply = false;
  // If there are any, the route is signed as AWS services other than S3 are: for one of these names
  // or "s3", with the path encoded twice and the body's hash not stated. It cannot stream its body.
  std::vector<std::string_view> signing_names;
  // On a route with signing names, a bearer token (tokens.h) may take the place of the signature.
  bool takes_bearer_token = false;
  // The gateway checks nothing, and the handler gets an anonymous caller.
  bool checks_own_caller = false;
  // The route could change a passive site's role, peers or history. Any site of the group can make
  // an account, so a passive site refuses accounts on such a route.
  bool controls_standby = false;
  // If this is not empty, the route fits only a request whose body has this media type.
  std::string_view content_type;
  // May be empty. Makes the reply to any error, those of authentication included.
  std::function<http::Response(const Error&)> format_error;
};

}  // namespace xlfs
