#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/scan/heal_visitor.h"
#include "engine/scan/purge.h"
#include "engine/scan/scanner.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

void deliver_all(TestStore& site, const std::string& key, const Uuid& peer) {
  for (const ObjectVersion& entry : site->entries("books", key).take()) {
    const auto complete = [&](ObjectVersion& version) {
      marks::set_status(version, peer, "books", marks::kCompleted, {});
    };
    site.commit(marks::is_hidden(entry) ? Operation(RemoveVersion{"books", key, entry.id, false})
                                        : UpdateVersion{"books", key, entry.id, complete})
        .take();
  }
}

TEST_CASE("a version that was removed stays out of later terms in which its site wrote nothing") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  const Uuid origin = Uuid::random();
  PutVersion put = site.put_of("books", "a", {site->hold("bytes")});
  put.system.emplace(keys::kOrigin, origin.str());
  const Change made = site.commit(std::move(put))->changes.front();
  const Timestamp removed_at = made.stamp + 1s;
  const auto entries = site->entries("books", "a").take();
  site->commit({Writer::kPeer,
                remove_but_keep(site.store(), {"books", "a", made.version}, entries, 1h, removed_at)
                    .take()})
      .take();

  Moment moment(removed_at + 2s);
  const auto count = [&] {
    return versions_with_shadows(site.store(), "books", "a", &moment)->size();
  };
  moment.earlier[origin] = Timestamp();
  moment.term = TermId{static_cast<uint64_t>(unix_ns(removed_at + 1s))};
  CHECK(count() == 0);
  moment.term = TermId{static_cast<uint64_t>(unix_ns(removed_at - 1ms))};
  CHECK(count() == 1);
}

TEST_CASE("with a peer, versions are owed, and a removed one stays hidden until it is told") {
  TestStore site;
  site.make_bucket("books");
  const Uuid peer = Uuid::random();
  site->set_peers({peer});
  CHECK(site->bucket("books")->versioning == Versioning::kEnabled);
  const VersionId id = site.put("books", "a", pattern_bytes(300 * kKiB, 1))->version;
  CHECK(marks::status_for(site->stat("books", "a").take(), peer, "books") == marks::kPending);
  site.commit(RemoveVersion{"books", "a", id}).take();
  CHECK(site->stat("books", "a", id).is(ErrorCode::kNoSuchVersion));
  CHECK(site->list({.bucket = "books", .all_versions = true})->entries.empty());
  CHECK(marks::is_hidden(site->entries("books", "a")->at(0)));
  CHECK(site.drive(0).files("books").size() == 1);
  deliver_all(site, "a", peer);
  CHECK(site.drive(0).files("books").empty());
}

TEST_CASE("a replica takes its place by stamp, once, and passes no mark to a copy") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  const Change local = site.put("books", "a", "local").take();
  PutVersion replica = site.put_of("books", "a", {site->hold("older")});
  replica.replica = {{Uuid::random()}, local.stamp - 1s};
  replica.system.emplace(keys::kOrigin, "elsewhere");
  CHECK(site.commit(replica)->changes[0].kind == Change::Kind::kVersionAdded);
  CHECK(site.commit(replica)->changes[0].kind == Change::Kind::kNothing);
  CHECK(site.get("books", "a").take() == "local");

  PutVersion copy = site.put_of("books", "b", {});
  copy.same_bytes_as = site->open("books", "a", replica.replica->id).take();
  CHECK(marks::is_replica(copy.same_bytes_as->version));
  site.commit(copy).take();
  const ObjectVersion copied = site->stat("books", "b").take();
  CHECK_FALSE(marks::is_replica(copied));
  CHECK(value_of(copied.system, keys::kOrigin) == site->deployment_id().str());
}

TEST_CASE("a chmod on one site and a later create on another both show in the directory") {
  std::array<TestStore, 2> sites;
  const auto write = [&](TestStore& site, const char* mode, const char* mtime) {
    PutVersion put = site.put_of("books", "d/", {});
    put.user.emplace(keys::kMode, mode);
    put.user.emplace(keys::kMtime, mtime);
    if (const auto old = site->stat("books", "d/"))
      put.system.emplace(keys::kInode, value_of(old->system, keys::kInode));
    site.commit(put).take();
    return site->stat("books", "d/").take();
  };
  const auto receive = [&](TestStore& site, const ObjectVersion& sent) {
    site.commit(PutVersion{
                    "books", "d/", {}, {}, {}, {}, sent.user, sent.system, Replica{{}, sent.stamp}})
        .take();
  };
  for (TestStore& site : sites) site.make_bucket("books", Versioning::kEnabled);
  receive(sites[1], write(sites[0], "040755", "1"));
  const ObjectVersion chmod = write(sites[0], "040700", "1");
  receive(sites[0], write(sites[1], "040755", "2"));
  receive(sites[1], chmod);
  for (TestStore& site : sites) {
    const ObjectVersion merged = site->stat("books", "d/").take();
    CHECK(value_of(merged.user, keys::kMode) == "040700");
    CHECK(value_of(merged.user, keys::kMtime) == "2");
  }
}

TEST_CASE("the change log keeps every batch through flushes and power cuts, until it is released") {
  TestStore site;
  site.make_bucket("books");
  const BatchId start = site->last_batch();
  const std::string prefix = std::string(250, 'p') + "/" + std::string(250, 'q') + "/";
  for (int i = 0; i < 300; ++i) {
    site.put("books", concat(prefix, i), "x").take();
    if (i % 20 == 0) site->maintain().take();
    if (i % 30 == 0) site->save_state("unlogged", "x").take();
    if (i % 170 != 50) continue;
    site.cut_power();
    site.restart();
  }
  int next = 0;
  for (BatchId cursor = start; cursor < site->last_batch();) {
    for (const CommittedBatch& batch : site->changes(cursor, 7).take()) {
      CHECK(batch.changes.at(0).key == concat(prefix, next++));
      cursor = batch.id;
    }
  }
  CHECK(next == 300);
  site->release_changes(site->last_batch());
  site->maintain().take();
  CHECK(site->changes(start, 1).is(ErrorCode::kStale));
  CHECK(site.drive(0).files(".xlfs.sys/logs/1/changes").empty());
}

TEST_CASE("purge counts age from when a version was replaced, and revives nothing") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  for (const char* key : {"a", "gone", "held"}) site.put("books", key, "1").take();
  const auto hold = [](ObjectVersion& version) {
    version.user["x-amz-object-lock-legal-hold"] = "ON";
  };
  site.commit(UpdateVersion{"books", "held", site->stat("books", "held")->id, hold}).take();
  site.clock().advance(48h);
  site.put("books", "a", "2").take();
  for (const char* key : {"gone", "held"}) site.erase("books", key).take();
  CHECK(purge(site.store(), site.clock(), {"books", "", true}, 24h)->versions == 0);

  site.clock().advance(25h);
  const PurgeCounts counts = purge(site.store(), site.clock(), {"books", "", true}, 24h).take();
  CHECK(counts.versions == 2);
  CHECK(counts.delete_markers == 1);
  CHECK(site.get("books", "a").take() == "2");
  CHECK(site->entries("books", "gone")->empty());
  CHECK(site.get("books", "held").is(ErrorCode::kNotFound));
  CHECK(site->versions("books", "held")->size() == 2);
}

TEST_CASE("purge leaves what a peer is still owed") {
  TestStore site;
  const Uuid peer = Uuid::random();
  site->set_peers({peer});
  site.make_bucket("books");
  site.put("books", "a", "1").take();
  site.erase("books", "a").take();
  const auto run = [&] { return purge(site.store(), site.clock(), {"books", "a"}, 0s).take(); };
  CHECK(run().kept == 1);
  deliver_all(site, "a", peer);
  CHECK(run().versions == 1);
  CHECK(run().delete_markers == 0);
  deliver_all(site, "a", peer);
  CHECK(run().delete_markers == 1);
}

TEST_CASE("the scanner goes on where it stopped, and its visitors heal and expire") {
  struct Recorder : ScanVisitor {
    void visit(std::string_view, std::string_view key, std::span<const ObjectVersion>) override {
      seen += key;
      if (key == "b") scanner->request_stop();
    }
    Scanner* scanner = nullptr;
    std::string seen;
  } recorder;
  TestStore site({.history = 0s});
  site.make_bucket("books", Versioning::kEnabled);
  for (const char* key : {"a", "b", "c", "c"}) site.put("books", key, "12").take();
  for (const bool finishes : {false, true}) {
    site.restart();
    Scanner scanner(site.store(), site.clock(), site.logger(), ScanSpeed::kFastest);
    recorder.scanner = &scanner;
    scanner.add_visitor(recorder);
    CHECK(scanner.run_cycle().ok() == finishes);
  }
  CHECK(recorder.seen == "abc");

  site.drive(3).erase("books/a");
  HealVisitor heal(site.store(), site.logger());
  ExpiryVisitor expiry(site.store(), site.clock(), site.logger());
  Scanner scanner(site.store(), site.clock(), site.logger());
  for (ScanVisitor* visitor : std::array<ScanVisitor*, 2>{&heal, &expiry})
    scanner.add_visitor(*visitor);
  scanner.run_cycle().take();
  CHECK(site.drive(3).files("books/a").size() == 1);
  CHECK(site->versions("books", "c")->size() == 1);
  CHECK(site->usage().usage()->buckets.at("books") == BucketUsage{3, 6, 3, 6, 0});
}

TEST_CASE(
    "a directory's stranded state is part of a later term that began before it was corrected") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  site->set_term(TermId{1});
  site.commit(site.put_of("books", "d/", {})).take();
  ObjectVersion state = site->stat("books", "d/").take();
  set_term(state.system, keys::kStrandedBy, TermId{2});
  site.commit(copy_to_shadow(site.store(), keys::kStrandedPrefix, "books", "d/", state).take())
      .take();
  const auto states_in = [&site](uint64_t term) {
    Moment moment(site.clock().now());
    moment.term = TermId{term};
    return versions_with_shadows(site.store(), "books", "d/", &moment)->size();
  };
  CHECK(states_in(1) == 1);
  CHECK(states_in(2) == 0);
  CHECK(states_in(3) == 1);
}

}  // namespace
}  // namespace xlfs
