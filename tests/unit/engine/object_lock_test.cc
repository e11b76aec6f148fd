#include "engine/meta/object_lock.h"

#include <doctest/doctest.h>

#include "engine/api/bucket_settings.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

class LockedBucket {
 protected:
  LockedBucket() { site.commit(MakeBucket{"worm", site.clock().now(), true}).take(); }

  void retain_by_default(std::string_view mode) {
    site.set("worm", settings::kObjectLock,
             concat("<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>",
                    "<DefaultRetention><Mode>", mode,
                    "</Mode><!-- <Days>9</Days> --><Days> 1 </Days>",
                    "</DefaultRetention></Rule></ObjectLockConfiguration>"))
        .take();
  }
  VersionId put(const std::string& key) { return site.put("worm", key, "bytes").take().version; }
  std::optional<Retention> retention(const std::string& key) {
    return retention_of(site->stat("worm", key)->user);
  }
  Result<CommittedBatch> retain(VersionId id, std::optional<Retention> wanted, bool bypass = false,
                                Writer writer = Writer::kClient) {
    const auto edit = [&](ObjectVersion& version) { set_retention(version.user, wanted); };
    return site->commit({writer, {UpdateVersion{"worm", "f", id, edit, false, bypass}}});
  }

  TestStore site;
};

TEST_CASE("a retention's date keeps its meaning, however far off it is") {
  for (const char* text :
       {"2040-01-01T00:00:00.000Z", "2040-01-01T00:00:00.120Z", "9999-12-31T23:59:59.000Z"}) {
    CHECK(format_retain_until(*parse_retain_until(text)) == text);
  }
  CHECK(parse_retain_until("3000-02-29T00:00:00+01:00") == Timestamp::max());
  CHECK(!parse_retain_until("3000"));
  const Timestamp leap_day = *parse_rfc3339("2028-02-29T10:00:00Z");
  CHECK(format_rfc3339(retention_from({.years = 1}, leap_day).until) == "2029-03-01T10:00:00Z");
  CHECK(retention_from({.days = UINT32_MAX}, leap_day).until == Timestamp::max());
  CHECK(has_legal_hold({{"X-Amz-Object-Lock-Legal-Hold", "on"}}));
}

TEST_CASE_FIXTURE(LockedBucket, "no writer destroys a version in compliance until its day") {
  retain_by_default("COMPLIANCE");
  const VersionId id = put("f");
  put("f");
  site.erase("worm", "f").take();
  site.cut_power();
  site.restart();
  for (const Writer writer : {Writer::kMount, Writer::kClient, Writer::kPeer, Writer::kInternal}) {
    const RemoveVersion remove{.bucket = "worm", .key = "f", .id = id, .bypass_governance = true};
    CHECK(site->commit({writer, {remove}}).is(ErrorCode::kLocked));
    CHECK(site->commit({writer, {RemoveBucket{"worm", true}}}).is(ErrorCode::kLocked));
  }
  CHECK(retain(id, std::nullopt, true).is(ErrorCode::kLocked));
  CHECK(retain(id, Retention{RetentionMode::kGovernance, Timestamp::max()}).is(ErrorCode::kLocked));
  CHECK(!retain(id, std::nullopt, true, Writer::kPeer)->changes[0].retention_changed);
  const auto unless_locked = [](const RemoveVersion::Situation& it) { return !it.is_locked; };
  site.commit(RemoveVersion{"worm", "f", id, true, unless_locked}).take();
  CHECK(site.get("worm", "f", id).take() == "bytes");

  site.clock().advance(23h);
  CHECK(site.commit(RemoveVersion{"worm", "f", id}).is(ErrorCode::kLocked));
  site.clock().advance(2h);
  CHECK(site.commit(RemoveVersion{"worm", "f", id})->changes[0].kind ==
        Change::Kind::kVersionRemoved);
  CHECK(site.commit(RemoveBucket{"worm", true}).ok());
}

TEST_CASE_FIXTURE(LockedBucket, "governance can be bypassed, and a legal hold cannot") {
  retain_by_default("GOVERNANCE");
  const VersionId id = put("f");
  const Retention first = *retention("f");
  CHECK(retain(id, Retention{first.mode, first.until + 1h})->changes[0].retention_changed);
  CHECK(retain(id, first).is(ErrorCode::kLocked));
  CHECK(retain(id, first, true).ok());

  const RemoveVersion bypass{.bucket = "worm", .key = "f", .id = id, .bypass_governance = true};
  for (const bool on : {true, false}) {
    const auto edit = [on](ObjectVersion& version) { set_legal_hold(version.user, on); };
    CHECK(site.commit(UpdateVersion{"worm", "f", id, edit})->changes[0].legal_hold_changed);
    CHECK(site.commit(RemoveVersion{"worm", "f", id}).is(ErrorCode::kLocked));
    CHECK(site.commit(bypass).ok() == !on);
  }
}

TEST_CASE_FIXTURE(LockedBucket, "default retention spares directories, records and replicas") {
  retain_by_default("COMPLIANCE");
  PutVersion replica = site.put_of("worm", "replica", {});
  replica.replica = Replica{{Uuid::random()}, site.clock().now()};
  site.commit(std::move(replica)).take();
  CHECK(!retention("replica"));
  for (const std::string& key : {std::string("directory/"), concat(keys::kLinkRecordPrefix, 5)}) {
    put(key);
    CHECK(!retention(key));
  }
}

TEST_CASE_FIXTURE(LockedBucket, "neither object lock nor its versioning can be turned off") {
  CHECK(site->bucket("worm")->versioning == Versioning::kEnabled);
  CHECK(site.set("worm", settings::kObjectLock, "").is(ErrorCode::kNotPermitted));
  CHECK(site.set("worm", settings::kVersioning,
                 "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>")
            .is(ErrorCode::kNotPermitted));
}

TEST_CASE_FIXTURE(LockedBucket, "of two sites' changes to a setting the later stays") {
  site.set("worm", settings::kPolicy, "ours").take();
  const Timestamp ours = site->bucket("worm")->settings.at("PolicyConfigJSON").updated_at;
  const auto receive = [&](const char* document, Timestamp at) {
    site->commit({Writer::kPeer, {SetBucketSetting{"worm", "PolicyConfigJSON", {document, at}}}})
        .take();
    return std::string(site->bucket("worm")->document(settings::kPolicy));
  };
  CHECK(receive("older", ours - 1ns) == "ours");
  CHECK(receive("from a fast clock", ours + 1h) == "from a fast clock");
  site.set("worm", settings::kPolicy, "").take();
  CHECK(receive("from a fast clock", ours + 1h) == "");
}

}  // namespace
}  // namespace xlfs
