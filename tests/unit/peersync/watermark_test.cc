#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "peersync/replication/receive/inbound_lists.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

OwedVisitor keys_into(Names& keys) {
  return [&keys](const OwedChange& owed) {
    keys.push_back(owed.change.key);
    return true;
  };
}

// Plays the part of a peer that announces versions which the test then delivers or withholds.
struct Announcer {
  Announcer() {
    site.stop();
    site.make_bucket("bkt");
    restart();
  }

  void restart() {
    inbound.emplace(site.store(), clock, logger);
    inbound->set_peers(std::vector{Peer{source, "source"}});
  }

  OwedChange name(const std::string& key, Change::Kind kind = Change::Kind::kVersionAdded) {
    return {{kind, "bkt", key, VersionId{Uuid::random()}, clock.now()}, BatchId{++batches}};
  }

  void deliver(std::span<const OwedChange> names) {
    Batch batch{Writer::kPeer};
    for (const OwedChange& one : names) {
      PutVersion put = site.version("bkt", one.change.key, "");
      put.replica = {one.change.version, one.change.stamp};
      batch.operations.emplace_back(std::move(put));
    }
    REQUIRE(site.store().commit(std::move(batch)).ok());
  }

  void announce(std::vector<OwedChange> names, BatchId delivered = {}) {
    const BatchId last{batches};
    through = inbound
                  ->take({source, site.store().deployment_id(), through, last, std::move(names),
                          from_unix_ns(static_cast<int64_t>(batches)), false, delivered, last},
                         {})
                  ->through;
  }

  Names lacking() {
    Names keys;
    REQUIRE(inbound->list(source, keys_into(keys)).ok());
    return keys;
  }

  TestSite site;
  Clock clock;
  Logger logger{Logger::Level::kOff};
  Uuid source = Uuid::random();
  std::optional<InboundLists> inbound;
  uint64_t batches = 0;
  BatchId through{};
};

TEST_CASE_FIXTURE(Announcer, "the inbound list holds what was announced and has not come") {
  const std::vector<OwedChange> names = {name("came"), name("lacking"), name("withdrawn")};
  OwedChange removal = name("withdrawn", Change::Kind::kVersionRemoved);
  removal.change.version = names[2].change.version;
  announce(names);
  announce({removal});
  deliver(std::span(names).first(1));
  CHECK(lacking() == Names{"lacking"});

  restart();
  inbound->set_peers({});
  CHECK(lacking() == Names{"lacking"});
  CHECK(!inbound->sources().at(0).is_peer);
  CHECK(inbound->sources().at(0).complete_until == from_unix_ns(4));
  REQUIRE(inbound->forget(source).ok());
  restart();
  CHECK(lacking().empty());
}

TEST_CASE_FIXTURE(Announcer, "a notice that follows a lost one claims nothing") {
  announce({name("first")});
  through = BatchId{++batches};
  announce({name("third")});
  CHECK(through == BatchId{1});
  CHECK(lacking() == Names{"first"});
  CHECK(inbound->sources().at(0).complete_until == from_unix_ns(1));
}

TEST_CASE_FIXTURE(Announcer, "one key that never comes stays listed among many that do") {
  announce({name("stuck")});
  OwedChange arrived = name("arrived");
  deliver({&arrived, 1});
  for (int page = 0; page < 12; ++page) {
    arrived.batch = BatchId{++batches};
    announce(std::vector<OwedChange>(1024, arrived));
  }
  restart();
  CHECK(lacking() == Names{"stuck"});
  announce({}, BatchId{batches});
  CHECK(lacking().empty());
}

// Plays a mount on site `a`, by committing checkpoints of one file as Writer::kMount.
struct MountedPair : TestPair {
  void start_with_unsettled_changes() {
    a.stop();
    a.start({.oldest_unsettled = [] { return Clock().now(); }});
  }

  CommittedBatch settle(const std::string& bytes, bool is_cut) {
    PutVersion put = a.version("bkt", "db", bytes);
    put.system.emplace(keys::kCheckpoint, "1");
    Batch batch{Writer::kMount, {put}};
    if (is_cut) batch.cut = Clock().now();
    const CommittedBatch made = a.store().commit(batch).take();
    if (last) a.replicator().retire({{"bkt", "db", last->changes[0].version, last->id, made.id}});
    return *(last = made);
  }

  BatchId watermark() { return b.replicator().sources().at(0).watermark.value().batch; }
  size_t versions_on(TestSite& site) { return site.store().versions("bkt", "db")->size(); }

  std::optional<CommittedBatch> last;
};

TEST_CASE_FIXTURE(MountedPair, "the watermark stops only at cuts, and pins their checkpoints") {
  start_with_unsettled_changes();
  const CommittedBatch cut = settle("at the cut", true);
  for (int i = 0; i < 5; ++i) settle(concat("between cuts ", i), false);
  REQUIRE(a.sync().ok());
  CHECK(b.read("bkt", "db") == "between cuts 4");
  CHECK(watermark() >= cut.id);
  CHECK(watermark() < BatchId{static_cast<uint64_t>(last->id) - 4});
  CHECK(a.replicator().statuses().at(0).rpo > 0s);
  CHECK(b.store().stat("bkt", "db", cut.changes[0].version).ok());

  const CommittedBatch next = settle("at the next cut", true);
  REQUIRE(a.sync().ok());
  CHECK(watermark() >= next.id);
  wait_until([&] { return versions_on(a) == 1 && versions_on(b) == 1; });
  CHECK(b.read("bkt", "db") == "at the next cut");
}

TEST_CASE_FIXTURE(MountedPair, "an outage pins the peer's cut and the one in flight, no more") {
  start_with_unsettled_changes();
  const CommittedBatch cut = settle("the peer has this", true);
  REQUIRE(a.sync().ok());
  b.stop();
  for (int i = 0; i < 8; ++i) settle(concat("during the outage ", i), true);
  wait_until([&] { return versions_on(a) <= 3; });
  CHECK(a.store().stat("bkt", "db", cut.changes[0].version).ok());
  CHECK(a.replicator().statuses().at(0).rpo > 0s);
  b.start();
  REQUIRE(a.sync().ok());
  CHECK(watermark() >= last->id);
}

TEST_CASE_FIXTURE(TestPair, "both sides can list what is owed, and an idle pair writes nothing") {
  b.stop();
  a.put("bkt", "one", "1");
  a.commit(RemoveVersion{"bkt", "two", a.put("bkt", "two", "2")});
  Names owed;
  REQUIRE(a.replicator().list_owed(b.store().deployment_id(), keys_into(owed)).ok());
  CHECK(owed == Names{"one", "two"});

  const Timestamp returned = Clock().now();
  b.start();
  wait_until([&] { return b.read("bkt", "one") == "1"; });
  CHECK(b.replicator().sources().at(0).complete_until >= returned);
  REQUIRE(a.sync().ok());
  CHECK(a.replicator().statuses().at(0).rpo == 0s);

  // Three heartbeats in a row pass with no commit on either side.
  wait_until([&] {
    const std::pair before(a.store().last_batch(), b.store().last_batch());
    for (int beat = 0; beat < 3; ++beat) {
      const auto heard = b.replicator().sources().at(0).last_heard;
      wait_until([&] { return b.replicator().sources().at(0).last_heard != heard; });
    }
    return before == std::pair(a.store().last_batch(), b.store().last_batch());
  });
}

}  // namespace
}  // namespace xlfs
