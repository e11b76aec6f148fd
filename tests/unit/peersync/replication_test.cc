#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/send/pending_marks.h"
#include "peersync/replication/send/progress.h"
#include "peersync/replication/wire/history_cache.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

struct Pair : TestPair {
  uint64_t sent_bytes() { return a.replicator().statuses().at(0).sent_bytes; }

  // Changes a version in place, as a client would.
  static void edit(TestSite& site, const VersionId& id, std::string_view time_key,
                   const std::function<void(Metadata&)>& change) {
    const auto stamped = [&](ObjectVersion& version) {
      change(version.user);
      version.system[std::string(time_key)] = format_rfc3339(Clock().now());
    };
    site.commit(UpdateVersion{"bkt", "k", id, stamped, true});
  }
};

bool refused_with(const Result<void>& result, std::string_view cause) {
  return !result && result.error().message.find(cause) != std::string::npos;
}

TEST_CASE("a refused join names its cause and changes neither site") {
  TestSite a;
  TestSite b;
  a.make_bucket("ours");
  a.put("ours", "k", "a");
  CHECK(refused_with(a.add_peer(a), "itself"));
  CHECK(
      refused_with(a.service().add_peer({"b", b.url(), {{"test-admin", "wrong"}}}), "credentials"));
  b.make_bucket("theirs");
  b.put("theirs", "k", "b");
  CHECK(refused_with(a.add_peer(b), "hold data"));
  CHECK(a.replicator().statuses().empty());
  CHECK(b.replicator().statuses().empty());
  CHECK(a.store().bucket("ours")->versioning == Versioning::kOff);
}

TEST_CASE("a join sends what either side already has") {
  TestSite a;
  TestSite b;
  b.make_bucket("bkt");
  Batch batch;
  for (int i = 0; i < 600; ++i) batch.operations.emplace_back(b.version("bkt", concat(i), "old"));
  REQUIRE(b.store().commit(batch).ok());
  REQUIRE(a.add_peer(b).ok());
  CHECK(refused_with(a.add_peer(b, "again"), "already a peer"));
  REQUIRE(b.sync().ok());
  CHECK(a.store().list({.bucket = "bkt"})->entries.size() == 600);
  CHECK(a.store().stat("bkt", "99")->id.is_nil());
  CHECK(a.store().bucket("bkt")->versioning == Versioning::kEnabled);
}

TEST_CASE_FIXTURE(Pair, "records, long keys and own metadata arrive, and are not sent back") {
  std::string key(keys::kLinkRecordPrefix);
  while (key.size() < 1500) key += std::string(100, 'x') + "/k";
  PutVersion put = a.version("bkt", key, "names");
  put.system.emplace(keys::kXattrs, std::string("\0\xff", 2));
  a.commit(put);
  REQUIRE(a.sync().ok());
  REQUIRE(b.sync().ok());
  const ObjectVersion original = a.store().stat("bkt", key).take();
  const ObjectVersion replica = b.store().stat("bkt", key).take();
  CHECK(replica.id == original.id);
  CHECK(replica.stamp == original.stamp);
  CHECK(replica.system.at(std::string(keys::kXattrs)) == std::string("\0\xff", 2));
  CHECK(a.replicator().replication_state("bkt", key, original) == "COMPLETED");
  CHECK(b.replicator().replication_state("bkt", key, replica) == "REPLICA");
  CHECK(b.replicator().statuses().at(0).sent_count == 0);
}

TEST_CASE_FIXTURE(Pair, "nothing looks sent while the peer is down") {
  const VersionId removed = a.put("bkt", "gone", "x");
  REQUIRE(a.sync().ok());
  b.stop();
  a.commit(RemoveVersion{"bkt", "gone", removed});
  a.put("bkt", "k", "12345");
  CHECK(a.sync(50ms).is(ErrorCode::kTimedOut));
  a.stop();
  a.start();
  const PeerStatus status = a.replicator().statuses().at(0);
  CHECK(!status.caught_up);
  CHECK(status.owed_count == 2);
  CHECK(status.owed_bytes == 5);
  CHECK(status.oldest_owed.has_value());

  b.start();
  REQUIRE(a.sync().ok());
  CHECK(a.replicator().statuses().at(0).caught_up);
  CHECK(b.read("bkt", "k") == "12345");
  CHECK(b.store().entries("bkt", "gone")->empty());
  a.stop();
  CHECK(a.store().entries("bkt", "gone")->empty());
  CHECK(value_of(a.store().stat("bkt", "k")->user, marks::kUserStatus) == "COMPLETED");
}

TEST_CASE_FIXTURE(Pair, "a lost cursor is made up for by a walk") {
  a.stop();
  a.put("bkt", "k", "unsent");
  REQUIRE(a.store().save_state("peer-" + b.store().deployment_id().str(), "damaged").ok());
  a.start();
  REQUIRE(a.sync().ok());
  CHECK(b.read("bkt", "k") == "unsent");
}

TEST_CASE_FIXTURE(Pair, "the scanner requeues a version that the log does not name") {
  REQUIRE(a.store().commit({Writer::kInternal, {a.version("bkt", "k", "unlogged")}}).ok());
  REQUIRE(a.sync().ok());
  REQUIRE(b.read("bkt", "k") == "(absent)");
  a.replicator().visit("bkt", "k", a.store().entries("bkt", "k").take());
  REQUIRE(a.sync().ok());
  CHECK(b.read("bkt", "k") == "unlogged");
}

TEST_CASE_FIXTURE(Pair, "a rename that removes its source sends no bytes") {
  const std::string bytes = random_bytes(3 * kMiB);
  const VersionId source = a.put("bkt", "old", bytes);
  REQUIRE(a.sync().ok());
  const uint64_t before = sent_bytes();
  CHECK(before > bytes.size());

  b.stop();
  a.put("bkt", "old", "a later version, which puts this key first in the log");
  Batch filler;
  for (int i = 0; i < 600; ++i) filler.operations.emplace_back(a.version("bkt", concat(i), ""));
  // So many changes and so many bytes end the sender's round before the rename.
  std::get<PutVersion>(filler.operations.back()).parts = {a.store().zeros(32 * kMiB)};
  REQUIRE(a.store().commit(filler).ok());
  PutVersion renamed = a.version("bkt", "new", "");
  renamed.parts = a.store().open("bkt", "old", source).take()->parts;
  renamed.system.emplace(keys::kSource, source.str() + " old");
  REQUIRE(a.store().commit({.operations = {RemoveVersion{"bkt", "old", source}, renamed}}).ok());
  b.start();
  REQUIRE(a.sync().ok());
  CHECK((b.read("bkt", "new") == bytes));
  CHECK(b.store().stat("bkt", "old", source).is(ErrorCode::kNoSuchVersion));
  CHECK(sent_bytes() - before < kMiB);
}

TEST_CASE_FIXTURE(Pair, "removing a bucket spares what the other site wrote meanwhile") {
  a.put("bkt", "shared", "x");
  a.put("bkt", "dir/", "");
  REQUIRE(a.sync().ok());
  b.stop();
  http::ClientRequest removal{.method = "DELETE", .path = "/bkt"};
  removal.headers.add("X-Minio-Force-Delete", "true");
  REQUIRE(a.client().call(removal).ok());

  SUBCASE("nothing was written") {
    b.start();
    REQUIRE(a.sync().ok());
    CHECK(b.store().bucket("bkt").is(ErrorCode::kNoSuchBucket));
  }
  SUBCASE("something was") {
    b.put("bkt", "meanwhile", "kept");
    b.start();
    REQUIRE(a.sync().ok());
    REQUIRE(b.sync().ok());
    CHECK(a.read("bkt", "meanwhile") == "kept");
    CHECK(b.read("bkt", "meanwhile") == "kept");
    CHECK(b.read("bkt", "shared") == "(absent)");
  }
}

TEST_CASE_FIXTURE(Pair, "a chmod of a directory survives a later write to it on the other site") {
  const auto mark = [](TestSite& site, const char* mode, const char* mtime) {
    PutVersion put = site.version("bkt", "dir/", "");
    put.user.emplace(keys::kMode, mode);
    put.user.emplace(keys::kMtime, mtime);
    site.commit(put);
  };
  mark(a, "040755", "1");
  REQUIRE(a.sync().ok());
  a.stop();
  mark(a, "040700", "1");
  mark(b, "040755", "2");
  a.start();
  REQUIRE(b.sync().ok());
  REQUIRE(a.sync().ok());
  for (TestSite* site : {&a, &b}) {
    const Metadata user = site->store().stat("bkt", "dir/").take().user;
    CHECK(value_of(user, keys::kMode) == "040700");
    CHECK(value_of(user, keys::kMtime) == "2");
  }
}

TEST_CASE_FIXTURE(Pair, "tags and a legal hold set on two sites at once both survive") {
  const VersionId id = a.put("bkt", "k", "x");
  REQUIRE(a.sync().ok());
  a.stop();
  edit(a, id, keys::kTaggingTimestamp, [](Metadata& user) { user["X-Amz-Tagging"] = "by=a"; });
  edit(a, id, keys::kLegalHoldTimestamp, [](Metadata& user) { set_legal_hold(user, true); });
  edit(b, id, keys::kTaggingTimestamp, [](Metadata& user) { user["X-Amz-Tagging"] = "by=b"; });
  a.start();
  REQUIRE(a.sync().ok());
  REQUIRE(b.sync().ok());
  for (TestSite* site : {&a, &b}) {
    const Metadata user = site->store().stat("bkt", "k").take().user;
    CHECK(value_of(user, keys::kTagging) == "by=b");
    CHECK(has_legal_hold(user));
  }

  b.stop();
  edit(a, id, keys::kLegalHoldTimestamp, [](Metadata& user) { set_legal_hold(user, false); });
  a.commit(RemoveVersion{"bkt", "k", id});
  SUBCASE("a hold that was lifted does not keep the version on the peer") {
    b.start();
    REQUIRE(a.sync().ok());
    CHECK(b.read("bkt", "k") == "(absent)");
  }
  SUBCASE("one that the peer set later does, and the removal shows as failed") {
    edit(b, id, keys::kLegalHoldTimestamp, [](Metadata& user) { set_legal_hold(user, true); });
    b.start();
    wait_until([&] { return a.replicator().statuses().at(0).failed_count == 1; });
    CHECK(b.read("bkt", "k") == "x");
  }
}

TEST_CASE_FIXTURE(Pair, "a resync restores what the peer lost, its own writes too") {
  const VersionId ours = a.put("bkt", "ours", "a");
  const VersionId theirs = b.put("bkt", "theirs", "b");
  a.put("bkt", "kept", random_bytes(500 * kKiB));
  REQUIRE(a.sync().ok());
  REQUIRE(b.sync().ok());
  REQUIRE(b.store()
              .commit({Writer::kInternal,
                       {RemoveVersion{"bkt", "ours", ours, false},
                        RemoveVersion{"bkt", "theirs", theirs, false}}})
              .ok());
  const Uuid peer = b.store().deployment_id();
  const uint64_t before = sent_bytes();

  b.stop();
  REQUIRE(a.replicator().start_resync(peer).ok());
  CHECK(!a.replicator().statuses().at(0).caught_up);
  CHECK(a.replicator().cancel_resync(peer)->state == ResyncStatus::State::kCanceled);
  CHECK(a.replicator().statuses().at(0).caught_up);
  REQUIRE(a.replicator().start_resync(peer).ok());
  a.stop();
  a.start();
  b.start();
  REQUIRE(a.sync().ok());
  const ResyncStatus resync = a.replicator().statuses().at(0).resync.value();
  CHECK(resync.state == ResyncStatus::State::kCompleted);
  CHECK(resync.checked.count == 3);
  CHECK(b.read("bkt", "ours") == "a");
  CHECK(b.read("bkt", "theirs") == "b");
  CHECK(before > 500 * kKiB);
  CHECK(sent_bytes() < 100 * kKiB);
}

TEST_CASE_FIXTURE(Pair, "a version that overtakes its own removal does not stay on a third site") {
  TestSite c;
  REQUIRE(a.add_peer(c, "third").ok());
  REQUIRE(a.sync().ok());
  REQUIRE(b.sync().ok());
  const Uuid third = c.store().deployment_id();
  a.replicator().client_of(third)->limit_bandwidth(1);
  const VersionId id = a.put("bkt", "k", random_bytes(10 * kKiB));
  wait_until([&] { return b.read("bkt", "k") != "(absent)"; });
  b.commit(RemoveVersion{"bkt", "k", id});
  REQUIRE(b.sync().ok());
  a.replicator().client_of(third)->limit_bandwidth(0);
  REQUIRE(a.sync().ok());
  for (TestSite* site : {&a, &b, &c}) CHECK(site->read("bkt", "k") == "(absent)");
}

TEST_CASE("a long history is read once, however many short ones come between") {
  TestSite site;
  site.make_bucket("bkt");
  site.commit(enable_versioning("bkt", Clock().now()));
  for (const char* bytes : {"1", "2"}) site.put("bkt", "busy", bytes);
  HistoryCache histories(site.store());
  const auto busy = histories.of({"bkt", "busy"}).take();
  CHECK(busy->size() == 2);
  const auto first = histories.of({"bkt", "0"}).take();
  for (int i = 1; i < 100; ++i) CHECK(histories.of({"bkt", concat(i)}).take()->empty());
  CHECK(histories.of({"bkt", "busy"}).take() == busy);
  CHECK(first.use_count() == 1);
}

TEST_CASE("a receipt is written once, though its key gains another meanwhile") {
  struct Deliverer : ChangeListener {
    void on_commit(const CommittedBatch& batch) override { deliver(batch); }
    std::function<void(const CommittedBatch&)> deliver;
  } deliverer;
  TestSite site;
  site.stop();
  site.make_bucket("bkt");
  site.commit(enable_versioning("bkt", Clock().now()));
  for (int i = 0; i < 4; ++i) site.put("bkt", "k", concat(i));
  const std::vector<ObjectVersion> versions = site.store().entries("bkt", "k").take();
  const Clock clock;
  const Logger logger(Logger::Level::kOff);
  PendingMarks pending_marks(site.store(), Uuid::random(), clock, logger);
  std::vector<size_t> written;
  deliverer.deliver = [&](const CommittedBatch& batch) {
    written.push_back(batch.changes.size());
    pending_marks.record({"bkt", "k"}, versions.at(written.size()), true);
  };

  pending_marks.record({"bkt", "k"}, versions[0], true);
  site.store().add_listener(deliverer);
  for (int i = 0; i < 3; ++i) pending_marks.write_some();
  site.store().remove_listener(deliverer);
  CHECK(written == std::vector<size_t>{1, 1, 1});
}

TEST_CASE("progress saved in format 2 still opens") {
  Encoder old;
  old.number(2).number(9).flag(true).flag(false).flag(false).number(1);
  old.bytes("bkt")
      .bytes("k")
      .flag(false)
      .number(5)
      .signed_number(0)
      .number(1)
      .number(7)
      .number(0)
      .number(0);
  old.flag(false).number(0).bytes("why").number(0);
  old.flag(false).flag(false).flag(false).flag(false).number(0);
  const Progress progress = Progress::decode(old.str()).take();
  CHECK(progress.covers(BatchId{4}));
  CHECK(!progress.covers(BatchId{5}));
}

TEST_CASE("work that failed waits its turn, survives a restart and holds back only its batch") {
  Progress progress;
  progress.cursor = BatchId{9};
  const Progress::Instant now = std::chrono::steady_clock::now();
  progress.set_aside({.place = {"bkt", "k"}, .batch = BatchId{5}}, {Verdict::Kind::kFailed, "why"},
                     now);
  CHECK(progress.take(Pace::kQuick, now).empty());

  Progress restarted = Progress::decode(progress.encode(progress.cursor)).take();
  CHECK(restarted.covers(BatchId{4}));
  CHECK(!restarted.covers(BatchId{5}));
  REQUIRE(restarted.take(Pace::kQuick, now).size() == 1);
  restarted.set_aside({.place = {"bkt", "k"}, .batch = BatchId{8}}, {Verdict::Kind::kTooSlow}, now);
  const Verdict done;
  restarted.give_back({"bkt", "k"}, &done, now);
  CHECK(restarted.covers(BatchId{7}));
  CHECK(!restarted.covers(BatchId{8}));
}

}  // namespace
}  // namespace xlfs
