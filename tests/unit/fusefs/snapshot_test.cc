#include <doctest/doctest.h>

#include <thread>

#include "engine/api/bucket_settings.h"
#include "engine/scan/purge.h"
#include "engine/scan/scanner.h"
#include "fusefs/history/burst_detector.h"
#include "fusefs/history/scratch_store.h"
#include "fusefs/history/tree_diff.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

constexpr const char* kFiles = TestSite::kBucket;

// Every path of a view, with all its attributes and the identity of its bytes.
std::map<std::string, std::string> stored_image(TestSite& site,
                                                const std::optional<HistoryView>& view,
                                                bool has_all_times) {
  std::map<std::string, std::string> image;
  const auto add = [&](const std::string& path, const Result<TreeState::Entry>& entry) {
    Attributes attributes = read_attributes(entry->get(), path.ends_with('/'), {});
    if (!has_all_times) attributes.atime = attributes.ctime = {};
    if (!has_all_times && path.ends_with('/')) attributes.mtime = {};
    Encoder out;
    encode(out, attributes);
    image[path] = out.take() + (path.ends_with('/') ? "" : content_of(*entry->version).str());
    return Result<void>();
  };
  TreeState(site.store().store(), view).walk("", add).take();
  return image;
}

std::vector<std::string> lines_of_diff(TestSite& site, ChangeIndex& index, const HistoryView& from,
                                       const std::optional<HistoryView>& to) {
  std::vector<std::string> lines;
  const auto add = [&](const Difference& one) {
    lines.push_back(concat(static_cast<int>(one.kind), ' ', one.old_path, ' ', one.path));
    return Result<void>();
  };
  TreeDiff(site.store().store(), index)
      .run("", from, to, add, [] { return Result<void>(); })
      .take();
  return lines;
}

// A site whose programs, snapshots and purges take turns at random.
class SnapshotModel {
 public:
  explicit SnapshotModel(uint64_t seed)
      : random_(seed),
        site_(seed % 2 == 0 ? Versioning::kOff : Versioning::kEnabled,
              {.seed = seed, .encrypts = seed % 4 == 3, .history = 0s}) {
    index_.emplace(store(), site_.store().clock()).start().take();
  }

  void step() {
    const uint64_t event = random_() % 100;
    if (event < 55) {
      const Step call = reference_.random_step(random_);
      std::ignore = site_.apply(call);
      reference_.apply(call);
    } else if (event < 65) {
      write_open_file();
    } else if (event < 74) {
      site_.volume().sync().take();
    } else if (event < 80) {
      take();
    } else if (event < 83 && !taken_.empty()) {
      const auto chosen = pick();
      site_.snapshots().remove(chosen->first).take();
      CHECK(site_.look_up(".at/snapshots/" + chosen->first).is(ErrorCode::kNotFound));
      taken_.erase(chosen);
    } else if (event < 92) {
      destroy_what_can_be(event % 3);
      check_snapshots();
    } else if (event < 94) {
      restart(event % 2 == 0);
      check_snapshots();
    } else if (event < 96) {
      index_->condense(Timestamp()).take();
    } else if (!taken_.empty()) {
      check_diff();
    }
  }

  // Once the snapshots are gone, nothing is left of them.
  void finish() {
    check_snapshots();
    for (const auto& [name, then] : std::exchange(taken_, {}))
      site_.snapshots().remove(name).take();
    site_.volume().sync().take();
    destroy_what_can_be(0);
    CHECK(purge(store(), site_.store().clock(), {kFiles, "", true}, 0s)->kept == 0);
    for (const ListEntry& entry :
         store().list({.bucket = kFiles, .all_versions = true, .limit = 100000}).take().entries)
      CHECK(entry.is_current);
  }

  size_t compared = 0;

 private:
  struct Taken {
    TreeImage shown;
    std::map<std::string, std::string> stored;
  };

  LocalStore& store() { return site_.store().store(); }
  std::map<std::string, Taken>::iterator pick() {
    return std::next(taken_.begin(), static_cast<long>(random_() % taken_.size()));
  }
  HistoryView view_of(const std::string& name) { return site_.volume().past(name).take(); }

  // It is large, so that its checkpoints are patches.
  void write_open_file() {
    const bool is_new = !open_;
    if (is_new) open_ = site_.open("database");
    site_.files()
        .data
        .write(*open_, is_new ? 0 : random_() % 300000,
               pattern_bytes(is_new ? 300000 : 100, random_()))
        .take();
  }

  void take() {
    const std::string name = concat('s', ++count_);
    TreeImage shown = site_.image().take();
    site_.snapshots().create({name}).take();
    taken_[name] = {std::move(shown), stored_image(site_, view_of(name), true)};
  }

  void destroy_what_can_be(uint64_t how) {
    if (how == 0) purge(store(), site_.store().clock(), {kFiles, "", true}, 0s).take();
    if (how == 1) {
      ExpiryVisitor expiry(store(), site_.store().clock(), site_.store().logger());
      Scanner scanner(store(), site_.store().clock(), site_.store().logger(), ScanSpeed::kFastest);
      scanner.add_visitor(expiry);
      scanner.run_cycle().take();
      store().maintain().take();
    }
    // An S3 client deletes every old version by its id, delete markers too.
    for (const ListEntry& entry :
         how == 2 ? store().list({.bucket = kFiles, .all_versions = true}).take().entries
                  : std::vector<ListEntry>()) {
      if (entry.is_current) continue;
      const auto removed =
          store().commit({.operations = {RemoveVersion{kFiles, entry.key, entry.version->id}}});
      CHECK((removed || removed.is(ErrorCode::kLocked)));
    }
  }

  void restart(bool cuts_power) {
    site_.fsync().take();
    open_.reset();
    index_.reset();
    cuts_power ? site_.cut_power() : site_.kill();
    site_.start().take();
    index_.emplace(store(), site_.store().clock());
  }

  void check_snapshots() {
    for (const auto& taken : taken_) {
      const std::string& name = taken.first;
      const auto& then = taken.second;
      INFO("snapshot ", name);
      REQUIRE(first_difference(then.shown, site_.image(".at/snapshots/" + name).take()) == "");
      REQUIRE(then.stored == stored_image(site_, view_of(name), true));
      ++compared;
    }
  }

  // The index must give what a walk gives, and that is empty only if the two states are the same.
  void check_diff() {
    site_.volume().sync().take();
    const HistoryView from = view_of(pick()->first);
    const auto to = random_() % 2 == 0 ? std::nullopt : std::optional(view_of(pick()->first));
    REQUIRE(index_->changed(changes_between(store().deployment_id(), from, to), ""));
    TestStore empty;
    ChangeIndex unstarted(empty.store(), empty.clock());
    const std::vector<std::string> lines = lines_of_diff(site_, *index_, from, to);
    CHECK(lines == lines_of_diff(site_, unstarted, from, to));
    CHECK(lines.empty() == (stored_image(site_, from, false) == stored_image(site_, to, false)));
  }

  std::mt19937_64 random_;
  TestSite site_;
  std::optional<ChangeIndex> index_;
  ReferenceTree reference_;
  std::optional<NodeId> open_;
  std::map<std::string, Taken> taken_;
  int count_ = 0;
};

TEST_CASE("no snapshot ever changes, whatever is written, expired, purged or deleted") {
  size_t compared = 0;
  for (uint64_t seed = 1; seed <= seed_count(4); ++seed) {
    SnapshotModel model(seed);
    for (int i = 0; i < 250; ++i) {
      INFO("seed ", seed, ", step ", i);
      model.step();
    }
    model.finish();
    compared += model.compared;
  }
  CHECK(compared > 100);
}

TEST_CASE("a snapshot has writes to the mount and to S3 in the order in which they were made") {
  TestSite site(Versioning::kOff, {.background = true}, {});
  const NodeId file = site.open("mount");
  std::atomic<int> rounds = 0;
  std::jthread writer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      site.files().data.write(file, 0, zero_padded(rounds + 1, 9)).take();
      site.store().put(kFiles, "s3", zero_padded(rounds + 1, 9)).take();
    }
  });
  for (int i = 0; i < 20; ++i) {
    for (const int seen = rounds; rounds == seen;) std::this_thread::yield();
    const std::string snapshot = ".at/snapshots/" + site.snapshots().create({}).take().name;
    const int ahead = std::stoi(site.read(snapshot + "/mount").take()) -
                      std::stoi(site.read(snapshot + "/s3").take());
    CHECK((ahead == 0 || ahead == 1));
  }
}

TEST_CASE("nothing shortens a lock, and a late write cannot enter a snapshot") {
  TestSite site;
  site.write("ledger", "paid").take();
  const Snapshot taken = site.snapshots().create({"safe", 1h}).take();
  LocalStore& store = site.store().store();
  CHECK(site.snapshots().remove("safe").is(ErrorCode::kLocked));
  CHECK(site.snapshots().lock("safe", 1min).is(ErrorCode::kLocked));
  CHECK(site.snapshots().lock("safe", 2h)->locked_until > taken.locked_until);
  const auto widen = [](std::vector<Snapshot>& all, BatchId) {
    all[0].buckets.clear();
    return Result<void>();
  };
  CHECK(store.edit_snapshots(widen).is(ErrorCode::kLocked));
  const SetBucketSetting suspend{
      kFiles,
      std::string(settings::kVersioning),
      {"<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>"}};
  CHECK(store.commit({.operations = {suspend}}).is(ErrorCode::kNotPermitted));
  const ObjectVersion held = store.stat(kFiles, "ledger").take();
  for (const Writer writer : {Writer::kClient, Writer::kPeer, Writer::kInternal}) {
    const RemoveVersion removal{.bucket = kFiles,
                                .key = "ledger",
                                .id = held.id,
                                .bypass_governance = true,
                                .is_moved = true};
    CHECK(store.commit({writer, {removal}}).is(ErrorCode::kLocked));
    CHECK_FALSE(store.commit({writer, {RemoveBucket{kFiles, true}}}));
  }

  // A peer's version that claims to be from before the snapshot, and so is a directory's state.
  const TreeImage before = site.image(".at/snapshots/safe").take();
  for (const char* key : {"ledger", "forged", "forged-directory/"}) {
    PutVersion forged{kFiles,    key,         held.stamp,
                      {},        {},          {},
                      held.user, held.system, Replica{VersionId{Uuid::random()}, held.stamp + 1ns}};
    store.commit({Writer::kPeer, {forged}}).take();
  }
  CHECK(site.read("ledger").take().empty());
  CHECK(first_difference(before, site.image(".at/snapshots/safe").take()) == "");
}

TEST_CASE("a snapshot whose record is damaged holds every old version until it is deleted") {
  TestSite site;
  site.write("ledger", "paid").take();
  const Snapshot taken = site.snapshots().create({"safe"}).take();
  site.write("ledger", "void").take();
  site.volume().sync().take();
  site.store()
      .put(std::string(keys::kSystemBucket), concat(keys::kSnapshotRecords, taken.id.str()),
           "rubbish")
      .take();
  site.stop();
  site.start().take();
  const auto purged = [&] {
    return purge(site.store().store(), site.store().clock(), {kFiles, "ledger"}, 0s)->versions;
  };
  CHECK(purged() == 0);
  site.snapshots().remove(taken.id.str()).take();
  CHECK(purged() == 1);
}

TEST_CASE("a drill's copy behaves as a file system, and leaves the site as it was") {
  for (uint64_t seed = 1; seed <= seed_count(4); ++seed) {
    std::mt19937_64 random(seed);
    TestSite site(Versioning::kEnabled, {.seed = seed, .encrypts = seed % 2 == 0});
    ReferenceTree reference;
    const auto run = [&](int steps) {
      for (int i = 0; i < steps; ++i) {
        const Step call = reference.random_step(random);
        INFO("seed ", seed, ": ", call.str());
        REQUIRE(site.apply(call).ok() == reference.apply(call));
        if (i % 10 != 0) continue;
        site.volume().sync().take();
        REQUIRE(first_difference(reference.image(), site.image().take()) == "");
      }
    };
    run(150);
    const TreeImage original = reference.image();
    site.snapshots().create({"s"}).take();
    const auto copy = make_scratch_store(site.store().store(), site.volume().past("s").take(),
                                         site.store().clock())
                          .take();
    const BatchId last = site.store().store().last_batch();
    site.open_volume_on(*copy, {.bucket = kFiles, .timers = false, .stores_patches = false}).take();
    run(300);
    CHECK(site.store().store().last_batch() == last);
    site.drop_volume();
    site.open_volume().take();
    CHECK(first_difference(original, site.image().take()) == "");
  }
}

TEST_CASE("a schedule keeps the first of each slot, however many come later") {
  const Schedule schedule = Schedule::parse("3h/1h, 2d/1d").take();
  const Timestamp midnight = from_unix_ns(0) + std::chrono::days(20000);
  const std::vector<Timestamp> times = {midnight - 49h,   midnight - 24h,    midnight - 20h,
                                        midnight - 2h,    midnight - 110min, midnight - 1h,
                                        midnight - 50min, midnight - 40min};
  CHECK(schedule.keeps(times, midnight) ==
        std::vector{false, true, false, true, false, true, false, true});
  CHECK(schedule.keeps(times, midnight + 1000h) ==
        std::vector{false, false, false, false, false, false, false, true});
  for (const char* bad : {"", "24h", "1h/24h", "1h/0", "1h/1m,", "x/y"})
    CHECK_FALSE(Schedule::parse(bad));
}

TEST_CASE("a burst is judged by the site's habit, and dated by its first loss") {
  const Timestamp start = from_unix_ns(0) + std::chrono::days(20000);
  BurstDetector detector;
  Timestamp now = start;
  for (; now < start + 72h; now += 1min) {
    detector.count(2, now, now);
    REQUIRE_FALSE(detector.burst(now));
  }
  // Eight times the habit of 120 an hour passes, and so becomes the habit.
  detector.count(1000, now, now);
  CHECK_FALSE(detector.burst(now));
  now += 24h;
  detector.count(5000, now, now);
  CHECK_FALSE(detector.burst(now));

  const Timestamp attack = now += 48h;
  detector.count(3, attack - 10min, attack - 10min);
  for (; now < attack + 20min; now += 1s) detector.count(50, now, now);
  REQUIRE(detector.burst(now));
  CHECK(detector.burst(now)->began == attack);
  CHECK(detector.burst(now)->losses == 50 * 20 * 60);
  CHECK(BurstDetector(detector.memory()).burst(now + 23h));
  CHECK_FALSE(detector.burst(now + 25h));
}

}  // namespace
}  // namespace xlfs
