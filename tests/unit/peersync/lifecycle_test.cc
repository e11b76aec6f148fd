#include <doctest/doctest.h>

#include "engine/api/bucket_settings.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/object_lock.h"
#include "peersync/bucket/lifecycle_visitor.h"
#include "peersync/state/role.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

using std::chrono::days;

std::string document_of(std::string_view rule) {
  return concat("<LifecycleConfiguration><Rule><Status>Enabled</Status>", rule,
                "</Rule></LifecycleConfiguration>");
}

constexpr std::string_view kAfterTwoDays = "<Expiration><Days>2</Days></Expiration>";
constexpr std::string_view kOldVersions =
    "<NoncurrentVersionExpiration><NoncurrentDays>2</NoncurrentDays></NoncurrentVersionExpiration>";

// Lets a test write at the moment when a lease is asked for, as a settling mount does.
class RacingFence : public Fence {
 public:
  Result<std::unique_ptr<Lease>> lease(std::vector<KeyScope> scopes) override {
    if (on_lease) on_lease(scopes.at(0).key);
    return std::make_unique<Lease>();
  }
  std::function<void(const std::string& key)> on_lease;
};

struct Bucket {
  explicit Bucket(Versioning versioning, std::string_view rule) {
    store.make_bucket("bkt", versioning);
    set(settings::kLifecycle, accept_lifecycle(document_of(rule)).take());
    visitor.attach(fence, {});
  }

  void set(std::string_view setting, std::string document) {
    store.commit(SetBucketSetting{"bkt", std::string(setting), {document, store.clock().now()}})
        .take();
  }

  void put(const std::string& key, std::string_view bytes = "x", Metadata user = {}) {
    PutVersion version = store.put_of("bkt", key, {store.part(bytes).take()});
    version.user.merge(user);
    store.commit(std::move(version)).take();
  }

  // Each key that has anything left, with a letter for each version or delete marker.
  std::string scan_after(days time) {
    store.clock().advance(time);
    store
        ->walk("bkt", "", "",
               [&](std::string_view key, auto entries) {
                 visitor.visit("bkt", key, entries);
                 return true;
               })
        .take();
    std::string left;
    store
        ->walk("bkt", "", "",
               [&](std::string_view key, auto) {
                 left += concat(left.empty() ? "" : " ", key, ':');
                 for (const auto& one : store->versions("bkt", key).take()) {
                   left += one.delete_marker ? 'D' : 'V';
                 }
                 return true;
               })
        .take();
    return left;
  }

  TestStore store;
  RuleCache rules{store.store()};
  RacingFence fence;
  LifecycleVisitor visitor{rules, store.store(), store.clock(), store.logger()};
};

TEST_CASE("lifecycle counts days to the next midnight") {
  const Lifecycle lifecycle = Lifecycle::parse(document_of(kAfterTwoDays)).take();
  const auto due = [&](const char* written) {
    return format_rfc3339(lifecycle.expiry_of("k", {.stamp = *parse_rfc3339(written)})->at);
  };
  CHECK(due("2026-03-01T00:00:00Z") == "2026-03-04T00:00:00Z");
  CHECK(due("2026-03-01T23:59:59Z") == "2026-03-04T00:00:00Z");

  const auto far =
      Lifecycle::parse(document_of("<Expiration><Days>2147483647</Days></Expiration>"));
  CHECK(far->expiry_of("k", {.stamp = Clock().now()})->at > *parse_rfc3339("2261-01-01T00:00Z"));
}

TEST_CASE("lifecycle expires only what passes every filter") {
  Bucket bucket(Versioning::kOff,
                concat("<Filter><And><Prefix>log/</Prefix><Tag><Key>a b</Key><Value>1</Value></Tag>"
                       "<ObjectSizeGreaterThan>1</ObjectSizeGreaterThan>"
                       "<ObjectSizeLessThan>3</ObjectSizeLessThan></And></Filter>",
                       kAfterTwoDays));
  const Metadata tagged = {{std::string(keys::kTagging), "z=0&a+b=1"}};
  bucket.put("log/due", "xx", tagged);
  bucket.put("log/large", "xxx", tagged);
  bucket.put("log/other", "xx", {{std::string(keys::kTagging), "a+b=2"}});
  bucket.put("log/small", "x", tagged);
  bucket.put("top", "xx", tagged);
  CHECK(bucket.scan_after(days(1)) == "log/due:V log/large:V log/other:V log/small:V top:V");
  CHECK(bucket.scan_after(days(2)) == "log/large:V log/other:V log/small:V top:V");
}

TEST_CASE("a versioned object gets a marker, then loses its version, then the marker") {
  Bucket bucket(Versioning::kEnabled, concat(kAfterTwoDays, kOldVersions));
  bucket.put("k");
  CHECK(bucket.scan_after(days(3)) == "k:DV");
  CHECK(bucket.scan_after(days(1)) == "k:DV");
  CHECK(bucket.scan_after(days(2)) == "");
}

TEST_CASE("NewerNoncurrentVersions keeps that many, however old") {
  Bucket bucket(
      Versioning::kEnabled,
      "<NoncurrentVersionExpiration><NoncurrentDays>2</NoncurrentDays>"
      "<NewerNoncurrentVersions>2</NewerNoncurrentVersions></NoncurrentVersionExpiration>");
  for (const char* bytes : {"1", "2", "3", "4", "5"}) bucket.put("k", bytes);
  CHECK(bucket.scan_after(days(1)) == "k:VVVVV");
  CHECK(bucket.scan_after(days(300)) == "k:VVV");
  CHECK(*bucket.store.get("bkt", "k", bucket.store->versions("bkt", "k")->back().id) == "3");
}

TEST_CASE("only a delete marker with nothing behind it is an expired one") {
  Bucket bucket(
      Versioning::kEnabled,
      "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>");
  bucket.put("covered");
  for (const char* key : {"covered", "lone"}) bucket.store.erase("bkt", key).take();
  CHECK(bucket.scan_after(days(0)) == "covered:DV");
}

TEST_CASE("lifecycle leaves what is locked, owed, or the file system's own") {
  Bucket bucket(Versioning::kEnabled, concat(kAfterTwoDays, kOldVersions));
  Metadata held;
  set_legal_hold(held, true);
  bucket.put("held", "x", held);
  bucket.put("held", "y", held);
  bucket.put(".xlfs.sys/links/7");
  bucket.put(".xlfs.sys/links/7");
  bucket.put("private/", "", {{std::string(keys::kMode), "16832"}});
  bucket.store->set_peers({Uuid::random()});
  bucket.put("owed");
  bucket.put("owed");
  CHECK(bucket.scan_after(days(9)) == ".xlfs.sys/links/7:VV held:VV owed:VV private/:V");
}

TEST_CASE("lifecycle does nothing on a passive site") {
  Bucket bucket(Versioning::kOff, kAfterTwoDays);
  bucket.put("k");
  RoleGuard guard(bucket.store.store());
  guard.set(Role::kPassive).take();
  CHECK(bucket.scan_after(days(3)) == "k:V");
  guard.set(Role::kActive).take();
  CHECK(bucket.scan_after(days(0)) == "");
}

TEST_CASE("a write that races its key's expiry survives") {
  for (const Versioning versioning : {Versioning::kOff, Versioning::kEnabled}) {
    Bucket bucket(versioning, kAfterTwoDays);
    bucket.put("k", "old");
    bucket.fence.on_lease = [&](const std::string& key) { bucket.put(key, "new"); };
    bucket.scan_after(days(3));
    CHECK(*bucket.store.get("bkt", "k") == "new");
  }
}

TEST_CASE("uploads are aborted by age and prefix") {
  Bucket bucket(Versioning::kOff,
                "<Filter><Prefix>tmp/</Prefix></Filter><AbortIncompleteMultipartUpload>"
                "<DaysAfterInitiation>2</DaysAfterInitiation></AbortIncompleteMultipartUpload>");
  const Timestamp now = bucket.store.clock().now();
  std::vector<bool> verdicts;
  bucket.visitor.attach(bucket.fence, [&](std::string_view, const auto& is_due) {
    verdicts = {is_due("tmp/a", now - days(3)), is_due("tmp/a", now - days(1)),
                is_due("a", now - days(3))};
  });
  bucket.visitor.begin_cycle(false);
  CHECK(verdicts == std::vector<bool>{true, false, false});
}

TEST_CASE("a lifecycle that could be misread is refused") {
  for (const char* filter :
       {"<Filter><Suffix>.log</Suffix></Filter>", "<Filter>log/</Filter>",
        "<Filter><Prefix>a</Prefix><Tag><Key>k</Key><Value/></Tag></Filter>",
        "<Filter><And><Prefix>a</Prefix><Prefix>b</Prefix></And></Filter>",
        "<Filter><Prefix><a/></Prefix></Filter>", "<Prefix>a</Prefix><Filter/>",
        "<Filter/><Filter><Prefix>a</Prefix></Filter>", "<filter><Prefix>a</Prefix></filter>",
        "<Filter><ObjectSizeLessThan>-1</ObjectSizeLessThan></Filter>",
        "<Transition><Days>1</Days><StorageClass>COLD</StorageClass></Transition>"}) {
    CAPTURE(filter);
    CHECK_FALSE(accept_lifecycle(document_of(concat(filter, kAfterTwoDays))).ok());
  }
  for (const char* action : {"", "<Expiration/>", "<Expiration><Days>0</Days></Expiration>",
                             "<Expiration><Date>2026-03-01T12:00:00Z</Date></Expiration>"}) {
    CAPTURE(action);
    CHECK_FALSE(accept_lifecycle(document_of(action)).ok());
  }
  const std::string ordinary = concat(
      "\xEF\xBB\xBF<?xml version=\"1.0\"?>\r\n",
      document_of("\r\n  <Filter>\r\n</Filter>\r\n<Expiration>\r\n<Days> 2 </Days></Expiration>"));
  CHECK(Lifecycle::parse(accept_lifecycle(ordinary).take())->rules.at(0).days == 2);
}

}  // namespace
}  // namespace xlfs
