#include <doctest/doctest.h>
#include <unistd.h>

#include "engine/base/text.h"
#include "peersync/auth/request_signing.h"
#include "peersync/group/documents.h"
#include "peersync/replication/wire/wire.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs {
namespace {

TEST_CASE("only the health probes answer without a signature") {
  TestSite site;
  site.make_bucket("bkt");
  SignedClient anonymous = site.client(std::nullopt);
  CHECK(anonymous.call({.path = "/minio/health/live"}).ok());
  for (const std::string& path :
       {concat("/"), concat("/bkt"), concat("/bkt/k"), concat(kAdminPrefix, "info"),
        concat(kSitePrefix, "peer/join"), concat(wire::kVersionsPath), concat(wire::kPartPath)}) {
    for (const char* method : {"GET", "HEAD", "PUT", "POST", "DELETE"}) {
      CHECK(anonymous.send({.method = method, .path = path})->status == 403);
    }
  }
  CHECK(site.client().send({.method = "POST", .path = concat(wire::kVersionsPath)})->status == 403);
}

TEST_CASE("a conditional PUT replaces nothing") {
  TestSite site;
  site.make_bucket("bkt");
  http::ClientRequest put{.method = "PUT", .path = "/bkt/k", .body = "first"};
  put.headers.add("If-None-Match", "*");
  CHECK(site.client().call(put).ok());
  put.body = "second";
  CHECK(site.client().call(put).is(ErrorCode::kPreconditionFailed));
  CHECK(site.read("bkt", "k") == "first");
}

TEST_CASE("the daemon's user needs no signature on the Unix socket, which serves no S3") {
  TestSite site;
  const std::string name = "xlfs-test/" + Uuid::random().str();
  site.service().serve_local(http::Listener::bind_local(name).take());
  CHECK(http::Listener::bind_local(name).is(ErrorCode::kBusy));
  const Clock clock;
  SignedClient local(http::Endpoint::local(name, geteuid()), std::nullopt, clock);
  CHECK(local.call({.path = concat(kOwnAdminPrefix, "/absent")}).is(ErrorCode::kUnsupported));
  CHECK(local.call({.path = "/"}).is(ErrorCode::kAccessDenied));
}

TEST_CASE("a request that is signed again, as for another region, has only the new signature") {
  const auto authorization = [](std::initializer_list<std::string_view> regions) {
    http::ClientRequest request{.method = "GET", .path = "/files/a"};
    for (const std::string_view region : regions) {
      sigv4::sign(request, {.url = "http://localhost"}, {"user", "secret"}, region,
                  "UNSIGNED-PAYLOAD", from_unix_ns(1));
    }
    return std::string(request.headers.get("authorization"));
  };
  CHECK(authorization({"us-east-1", "eu-west-1"}) == authorization({"eu-west-1"}));
  CHECK(authorization({"us-east-1"}) != authorization({"eu-west-1"}));
}

}  // namespace
}  // namespace xlfs
