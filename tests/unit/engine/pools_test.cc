#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

constexpr size_t kTooLargeToHold = kMiB + 1;

PoolState state_of_pool(TestStore& site, int number) {
  return site->status().pools.at(number - 1).state;
}

uint64_t bytes_on(TestStore& site, int first, int end) {
  uint64_t bytes = 0;
  for (int i = first; i < end; ++i) bytes += site.drive(i).used_bytes();
  return bytes;
}

void link_copy(TestStore& site, const std::string& from, const std::string& to) {
  PutVersion put = site.put_of("plain", to, {});
  put.encrypt = site->can_encrypt();
  put.same_bytes_as = site->open("plain", from).take();
  site.commit(std::move(put)).take();
}

// Has each kind of entry that a drain must carry.
void store_some_of_all(TestStore& site, size_t large_bytes) {
  site.make_bucket("plain");
  site.make_bucket("kept", Versioning::kEnabled);
  site.make_bucket("empty");
  site.put("plain", "d/", "").take();
  site.put("plain", "d/small", "small").take();
  site.put("plain", "large", pattern_bytes(large_bytes, 1)).take();
  link_copy(site, "large", "d/copy");
  site.put("kept", "k", "first").take();
  site.erase("kept", "k").take();
  site.put("kept", "k", pattern_bytes(large_bytes, 2)).take();
  site->save_state("note", "private").take();
}

// Goes on from wherever an earlier attempt was cut short.
Result<void> move_to_new_pool(TestStore& site, const std::vector<std::string>& drives) {
  const auto restart = [&]() -> Result<void> {
    XLFS_TRY(site->close());
    site.stop();
    return site.start();
  };
  if (site->status().pools.size() == 1) {
    XLFS_TRY(site->add_pool(drives, {}));
    XLFS_TRY(restart());
  }
  site->discard_unrecovered_parts();
  XLFS_TRY(site->set_draining(1, true));
  XLFS_TRY(site->maintain());
  return restart();
}

// Starts the store on the drives from `first` to `end` alone.
void wipe_all_before(TestStore& site, int first, int end) {
  site.cut_power();
  for (int i = 0; i < first; ++i) site.drive(i).replace();
  site.set_source(first, end);
  site.restart();
}

TEST_CASE("a drain carries every version, state and log record to a pool of another shape") {
  for (const auto& sizes : {std::pair(1, 4), {4, 6}, {6, 1}}) {
    const int before = sizes.first;
    const int after = sizes.second;
    for (const bool encrypts : {false, true}) {
      CAPTURE(before);
      CAPTURE(encrypts);
      TestStore site({.drives = before, .encrypts = encrypts});
      store_some_of_all(site, kTooLargeToHold);
      Sequence noted = 0;
      {
        const auto journal = site->open_journal().take();
        noted = journal->append("not yet settled");
        journal->sync(noted).take();
      }
      const Contents contents = contents_of(site);
      const auto versions = site->versions("kept", "k").take();
      const size_t changes = site->changes({}, 1000)->size();

      move_to_new_pool(site, site.make_drives(after)).take();
      REQUIRE(state_of_pool(site, 1) == PoolState::kDrained);
      wipe_all_before(site, before, before + after);
      CHECK(site->status().problems.empty());
      CHECK(site->heal({.deep = true}, {})->counts.keys_healed == 0);
      site.stop();
      for (int i = 0; i < after / 2; ++i) site.drive(before + i).vanish();
      site.restart();

      CHECK((contents_of(site) == contents));
      CHECK(site->load_state("note").take() == "private");
      CHECK(site->changes({}, 1000)->size() == changes);
      const auto moved = site->versions("kept", "k").take();
      CHECK(std::ranges::equal(moved, versions, {}, &ObjectVersion::id, &ObjectVersion::id));
      std::string records;
      const auto collect = [&](Sequence, std::string_view record) -> Result<void> {
        records += record;
        return {};
      };
      site->open_journal().take()->read(noted, collect).take();
      CHECK(records == "not yet settled");
    }
  }
}

TEST_CASE("a power cut at any write point of adding a pool and draining the first loses nothing") {
  for (uint64_t point = 0;; point += 3) {
    CAPTURE(point);
    TestStore site({.drives = 1, .seed = point});
    store_some_of_all(site, 300 * kKiB);
    const Contents contents = contents_of(site);
    const std::vector<std::string> drives = site.make_drives(2);
    site.power().fail_after(point);
    std::ignore = move_to_new_pool(site, drives);
    if (!site.power().has_failed()) break;
    site.cut_power();
    site.restart();
    REQUIRE((contents_of(site) == contents));
    move_to_new_pool(site, drives).take();
    REQUIRE(state_of_pool(site, 1) == PoolState::kDrained);
    wipe_all_before(site, 1, 3);
    REQUIRE((contents_of(site) == contents));
    REQUIRE(site->load_state("note").take() == "private");
  }
}

TEST_CASE("files that shared their bytes share them after a drain, even one that was interrupted") {
  TestStore site;
  site.make_bucket("plain");
  site.put("plain", "0", pattern_bytes(4 * kMiB, 1)).take();
  for (int i = 1; i < 12; ++i) link_copy(site, "0", concat(i));
  site.add_pool(4);
  site->discard_unrecovered_parts();
  site->set_draining(1, true).take();
  int writes_left = 10;
  site.drive(4).set_fault([&](FaultyDrive::Call call, const std::string& path) {
    if (call == FaultyDrive::Call::kWrite && path.starts_with("plain/") && --writes_left == 0)
      site.power().fail_now();
    return 0;
  });
  std::ignore = site->maintain();
  REQUIRE(site.power().has_failed());
  site.cut_power();
  site.drive(4).set_fault({});
  site.restart();
  move_to_new_pool(site, {}).take();
  site->maintain().take();
  CHECK(bytes_on(site, 4, 8) < 10 * kMiB);
  for (int i = 0; i < 12; ++i) site.erase("plain", concat(i)).take();
  site->discard_unrecovered_parts();
  site->maintain().take();
  CHECK(bytes_on(site, 4, 8) < 2 * kMiB);
}

TEST_CASE("a full site takes new files, and more of the old ones, once it has another pool") {
  TestStore site;
  site.make_bucket("kept", Versioning::kEnabled);
  for (int i = 0; i < 4; ++i) site.drive(i).limit(96 * kMiB, 1 << 20);
  const std::string bytes = pattern_bytes(8 * kMiB, 1);
  int stored = 0;
  while (site.put("kept", concat(stored), bytes)) ++stored;
  REQUIRE(stored > 0);
  const uint64_t total_before = site->capacity()->total_bytes;

  site.add_pool(6, 1);
  CHECK(site->capacity()->total_bytes > total_before);
  site.put("kept", "new", bytes).take();
  CHECK_FALSE(site.drive(4).files("kept/new").empty());
  site.put("kept", "0", bytes + "more").take();
  const auto versions = site->versions("kept", "0").take();
  REQUIRE(versions.size() == 2);
  CHECK((site.get("kept", "0").take() == bytes + "more"));
  CHECK((site.get("kept", "0", versions[1].id).take() == bytes));
  CHECK(site->list({"kept"})->entries.size() == stored + 1);
}

TEST_CASE("a drain that lacks room says so, and one that is cancelled leaves the pool in use") {
  TestStore site;
  store_some_of_all(site, 12 * kMiB);
  const Contents contents = contents_of(site);
  CHECK(site->set_draining(1, true).error().message.starts_with("no other pool"));
  site.add_pool(1);
  site->discard_unrecovered_parts();
  site.drive(4).limit(24 * kMiB, 1 << 20);
  site->set_draining(1, true).take();
  site->maintain().take();
  const std::string obstacle = site->status().pools[0].drain.obstacle;
  CAPTURE(obstacle);
  CHECK(obstacle.starts_with("the other pools have no room"));
  CHECK((contents_of(site) == contents));
  site->set_draining(1, false).take();
  site.restart();
  CHECK(state_of_pool(site, 1) == PoolState::kActive);
  CHECK((contents_of(site) == contents));
}

TEST_CASE("a site does not start without one of its pools, and takes no drive that is in use") {
  TestStore site;
  TestStore other;
  site.make_bucket("plain");
  const std::vector<std::string> drives = site.make_drives(2);
  site.drive(5).replace(other.drive(0).snapshot());
  CHECK(site->add_pool(drives, {}).error().message.starts_with("d5 is not empty"));
  CHECK_FALSE(site->add_pool({"d4", "d4"}, {}));
  CHECK_FALSE(site->add_pool({"d4", "d0"}, {}));
  CHECK_FALSE(site->add_pool({"d4"}, 1));
  CHECK(site->status().pools.size() == 1);

  site.add_pool(2);
  site.stop();
  site.lose_drives({6, 7});
  CHECK(site.start().is(ErrorCode::kNoQuorum));
  site.drive(6).replace();
  site.drive(7).replace();
  CHECK(site.start().is(ErrorCode::kNoQuorum));
  CHECK(site.drive(6).files().empty());
}

}  // namespace
}  // namespace xlfs
