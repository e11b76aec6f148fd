#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs {
namespace {

// A site forwards no replica, so one that is planted there never reaches its peers.
VersionId plant(TestSite& site, const std::string& key, std::string bytes) {
  PutVersion put = site.version("bkt", key, std::move(bytes));
  put.user.emplace(keys::kTagging, "colour=red");
  put.replica = {VersionId{Uuid::random()}, Clock().now()};
  site.store().commit({Writer::kPeer, {put}}).take();
  return put.replica->id;
}

http::ClientResponse get(const TestSite& site, const std::string& key, http::Query query = {},
                         const http::Headers::Field& header = {"Accept", "*/*"}) {
  http::ClientRequest request{.path = "/bkt/" + key, .query = std::move(query)};
  request.headers.add(header.first, header.second);
  return site.client().send(std::move(request)).take();
}

TEST_CASE("a read of what has not arrived is answered by a peer") {
  TestSite here;
  TestSite there;
  here.make_bucket("bkt");
  REQUIRE(here.add_peer(there).ok());
  REQUIRE(here.sync().ok());
  const std::string bytes = random_bytes(3 * kMiB);
  const VersionId id = plant(there, "k", bytes);

  const auto whole = get(here, "k");
  CHECK((whole.body == bytes));
  CHECK(whole.headers.get("x-amz-version-id") == id.str());
  CHECK(get(here, "k", {{"versionId", id.str()}}, {"Range", "bytes=5-9"}).body ==
        bytes.substr(5, 5));
  CHECK(get(here, "k", {}, {"If-None-Match", std::string(whole.headers.get("etag"))}).status ==
        304);
  CHECK(get(here, "k", {}, {"If-Match", "other"}).status == 412);
  CHECK(get(here, "k", {{"tagging", ""}}).body.find("<Value>red<") != std::string::npos);
  CHECK(here.read("bkt", "k") == "(absent)");

  // Neither site asks the other back.
  CHECK(get(here, "absent").status == 404);
  CHECK(get(here, "k", {}, {"X-Minio-Source-Proxy-Request", "false"}).status == 404);

  CHECK(here.client().call({.method = "DELETE", .path = "/bkt/k"}).ok());
  CHECK(get(here, "k").status == 404);
  CHECK(get(here, "k", {{"versionId", id.str()}}).status == 404);
}

TEST_CASE("a version whose removal is still owed is not revived by a peer") {
  TestSite here;
  TestSite there;
  here.make_bucket("bkt");
  REQUIRE(here.add_peer(there).ok());
  const VersionId id = here.put("bkt", "k", "bytes");
  REQUIRE(here.sync().ok());
  // The change log has no such batch, so the removal stays owed.
  here.store().commit({Writer::kInternal, {RemoveVersion{"bkt", "k", id}}}).take();
  REQUIRE(there.read("bkt", "k") == "bytes");
  CHECK(get(here, "k").status == 404);
  CHECK(get(here, "k", {{"tagging", ""}}).status == 404);
}

}  // namespace
}  // namespace xlfs
