#include "engine/api/peer_view.h"

#include <doctest/doctest.h>

#include <future>
#include <latch>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "fusefs/cache/inode_cache.h"
#include "fusefs/history/history.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;
using Kind = Step::Kind;

class OnePeer final : public PeerView {
 public:
  bool fsync_waits() override { return static_cast<bool>(confirm); }
  void confirm_cut(CutWait wait) override {
    waiters.emplace_back([this, wait = std::move(wait)] { wait.done(confirm(wait.cut)); });
  }
  std::string_view replication_state(std::string_view, std::string_view,
                                     const ObjectVersion&) override {
    return "COMPLETED";
  }
  Result<SharpMoment> cut_of(std::string_view name, std::optional<Moment> earlier) override {
    const Moment cut = earlier.value_or(Moment(watermark.at, {}, watermark.batch));
    if (name != "far" || cut.batch > watermark.batch) return PeerView::cut_of(name);
    return SharpMoment{.moment = {cut.time, watermark.origin, cut.batch}, .peer = "far"};
  }
  bool has_peers() override { return true; }
  void retire(std::vector<RetiredCheckpoint> checkpoints) override {
    retired.insert(retired.end(), checkpoints.begin(), checkpoints.end());
  }

  std::function<Result<void>(BatchId)> confirm;
  Watermark watermark{Uuid::random()};
  std::vector<RetiredCheckpoint> retired;
  std::vector<std::jthread> waiters;
};

class PeeredSite {
 protected:
  // The peer's clock is an hour ahead. No bytes: a deletion.
  VersionId receive(uint64_t batch, const std::string& key, std::optional<std::string> bytes) {
    Metadata system{{std::string(keys::kOrigin), peer.watermark.origin.str()},
                    {std::string(keys::kBatch), concat(batch)}};
    if (const auto old = store->stat("files", key)) system.emplace(keys::kParent, old->id.str());
    const Replica replica{{Uuid::random()}, store.clock().now() + 1h};
    Operation operation = DeleteKey{"files", key, {}, system, replica};
    if (bytes) {
      PutVersion put = store.put_of("files", key, {store->hold(*bytes)});
      put.system = system;
      put.replica = replica;
      operation = std::move(put);
    }
    store->commit({Writer::kPeer, {std::move(operation)}}).take();
    return replica.id;
  }
  void reach(uint64_t batch) {
    peer.watermark = {peer.watermark.origin, BatchId{batch}, store.clock().now()};
  }
  std::string cut_directory() {
    return ".at/" + site.files().data.read_link(site.look_up(".at/far").take()).take();
  }
  std::string read(const std::string& path) {
    const auto bytes = site.read(path);
    return bytes ? *bytes : bytes.is(ErrorCode::kStale) ? "stale" : "absent";
  }
  std::string state_of(const std::string& path) {
    return site.files()
        .attributes.get_xattr(site.look_up(path).take(), "user.xlfs.replication")
        .take();
  }

  OnePeer peer;
  TestSite site{Versioning::kEnabled, {}, {.timers = false, .peers = &peer}};
  TestStore& store = site.store();
};

TEST_CASE_FIXTURE(PeeredSite, "a strict fsync waits for a cut that has all before it") {
  std::vector<BatchId> cuts;
  Result<void> answer = Error{ErrorCode::kNotConfirmed, "the peer is down"};
  peer.confirm = [&](BatchId batch) {
    CHECK(store->changes(BatchId{static_cast<uint64_t>(batch) - 1}, 1)->at(0).cut.has_value());
    cuts.push_back(batch);
    return answer;
  };
  site.write("before", "1").take();
  const NodeId file = site.open("f");
  site.files().data.write(file, 0, "2").take();
  CHECK(site.files().data.fsync(file).is(ErrorCode::kNotConfirmed));
  CHECK(store.get("files", "before").take() == "1");
  CHECK(store.get("files", "f").take() == "2");

  answer = {};
  CHECK(site.files().data.fsync(file).ok());
  CHECK(cuts.at(1) == cuts.at(0));

  // A file that came and went leaves nothing to settle, and a cut is made all the same.
  site.open("scratch");
  site.volume().fence().settle({"files", "", true}).take();
  CHECK(site.fsync().ok());
  CHECK(store.get("files", "scratch").ok());
  CHECK(cuts.at(2) > cuts.at(1));
}

TEST_CASE_FIXTURE(PeeredSite, "fsyncs share a cut, and the mount works while they wait") {
  std::latch waiting(2);
  std::latch answered(1);
  std::atomic<uint64_t> sum_of_cuts = 0;
  peer.confirm = [&](BatchId batch) {
    sum_of_cuts += static_cast<uint64_t>(batch);
    waiting.count_down();
    answered.wait();
    return Result<void>();
  };
  site.write("a", "1").take();
  site.apply({Kind::kRename, "a", "b"}).take();
  const auto fsync = [&] { return site.fsync().ok(); };
  std::array calls{std::async(std::launch::async, fsync), std::async(std::launch::async, fsync)};
  waiting.wait();
  CHECK(sum_of_cuts == 2 * static_cast<uint64_t>(store->last_batch()));
  CHECK(site.write("meanwhile", "2").ok());
  answered.count_down();
  for (auto& call : calls) CHECK(call.get());
}

TEST_CASE_FIXTURE(PeeredSite,
                  "replaced checkpoints are left for the peers, and ancestry skips them") {
  site.write("db", "0").take();
  site.volume().sync().take();
  const VersionId start = store->stat("files", "db")->id;
  const NodeId db = site.open("db");
  std::vector<BatchId> batches;
  for (const char* bytes : {"1", "2"}) {
    site.files().data.write(db, 0, bytes).take();
    site.volume().sync().take();
    batches.push_back(store->last_batch());
  }
  REQUIRE(peer.retired.size() == 1);
  CHECK(peer.retired[0].made_in == batches[0]);
  CHECK(peer.retired[0].replaced_in == batches[1]);
  CHECK(store.get("files", "db", peer.retired[0].id).take() == "1");
  CHECK(value_of(store->stat("files", "db")->system, keys::kParent) == start.str());

  site.files().data.release(db, true);
  site.apply({Kind::kRemove, "db"}).take();
  site.volume().sync().take();
  const ObjectVersion marker = store->stat("files", "db").take();
  REQUIRE(marker.delete_marker);
  for (const auto key : {keys::kOrigin, keys::kBatch, keys::kParent})
    CHECK(marker.system.contains(key));
}

TEST_CASE_FIXTURE(PeeredSite, "closing a file does not undo a deletion that is under way") {
  const NodeId file = site.open("f");
  site.files().data.write(file, 0, "bytes").take();
  auto lease = site.volume().fence().lease({{"files", "f"}}).take();
  auto closing = std::async(std::launch::async, [&] { site.files().data.release(file, true); });
  // Gives a close that ignored the lease the time to finish; a sound one passes either way.
  closing.wait_for(50ms);
  store.erase("files", "f").take();
  lease.reset();
  closing.get();
  CHECK(site.volume().sync().ok());
  CHECK(read("f") == "absent");
}

TEST_CASE_FIXTURE(PeeredSite, "a file's replication state is pending until it has settled") {
  site.apply({Kind::kMkdir, "d"}).take();
  site.write("d/f", "bytes").take();
  CHECK(state_of("d/f") == "PENDING");
  CHECK(site.volume().oldest_unsettled().has_value());
  site.volume().sync().take();
  CHECK(state_of("d/f") == "COMPLETED");
  CHECK(!site.volume().oldest_unsettled());
  CHECK(site.files().attributes.list_xattrs({}, site.look_up("d/f").take())->empty());
  site.apply({Kind::kRename, "d", "e"}).take();
  CHECK(state_of("e/f") == "PENDING");
}

TEST_CASE_FIXTURE(PeeredSite, "a peer's cut goes by its batches, and can be restored") {
  site.write("ours", "before").take();
  site.volume().sync().take();
  receive(5, "db", "old");
  receive(5, "gone/", "");
  receive(6, "gone/log", "log");
  reach(6);
  receive(7, "db", "new");
  receive(7, "gone/log", std::nullopt);
  receive(7, "gone/", std::nullopt);
  receive(8, "later/file", "later");
  site.write("ours", "after!").take();

  const std::string cut = cut_directory();
  CHECK(site.look_up(".at/near").is(ErrorCode::kNotFound));
  CHECK(site.look_up(cut + "/later").is(ErrorCode::kNotFound));
  InodeCache inodes{"", store.logger()};
  History(store.store(), site.volume().fence(), inodes, store.clock())
      .restore_tree({"files", "", true}, site.volume().past("far").take(), {})
      .take();
  for (const std::string& top : {cut + '/', std::string()}) {
    CAPTURE(top);
    CHECK(read(top + "db") == "old");
    CHECK(read(top + "gone/log") == "log");
    CHECK(read(top + "ours") == "before");
    CHECK(read(top + "later/file") == "absent");
  }
}

TEST_CASE_FIXTURE(PeeredSite, "a cut stays fixed as the watermark moves, or says that it is gone") {
  receive(1, "db", "closed");
  const VersionId checkpoint = receive(2, "db", "second");
  receive(2, "wal", "second");
  reach(2);
  const std::string cut = cut_directory();
  receive(3, "db", "third");
  receive(3, "wal", "third");
  reach(3);
  store->commit({Writer::kPeer, {RemoveVersion{"files", "db", checkpoint}}}).take();
  CHECK(read(cut + "/wal") == "second");
  CHECK(read(cut + "/db") == "stale");
  CHECK(read(cut_directory() + "/db") == "third");
  CHECK(site.look_up(cut + "0").is(ErrorCode::kNotFound));
}

}  // namespace
}  // namespace xlfs
