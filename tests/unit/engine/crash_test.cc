#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

Result<void> commit_all(TestStore& site, std::vector<Operation> operations) {
  XLFS_TRY(site->commit({Writer::kMount, std::move(operations)}));
  return {};
}

PutVersion held(TestStore& site, const std::string& bucket, const std::string& key, size_t size,
                uint64_t seed) {
  return site.put_of(bucket, key, {site->hold(pattern_bytes(size, seed))});
}

Result<PutVersion> copy(TestStore& site, const std::string& from, const std::string& to) {
  PutVersion put = site.put_of("plain", to, {});
  put.same_bytes_as = XLFS_TRY(site->open("plain", from));
  return put;
}

using Step = std::function<Result<void>(TestStore&)>;

// Each step is one batch at most, and together they take every path of a commit.
std::vector<Step> program() {
  constexpr size_t kTooLargeToInline = 256 * kKiB + 1;
  return {
      [](TestStore& s) {
        return commit_all(
            s, {MakeBucket{"plain"}, MakeBucket{"kept"}, enable_versioning("kept", {}),
                held(s, "plain", "d/e/small", 100, 1),
                held(s, "plain", "logged", kTooLargeToInline, 2), held(s, "kept", "k", 900, 3)});
      },
      [](TestStore& s) -> Result<void> {
        const auto writer = XLFS_TRY(s->stage({}));
        XLFS_TRY(writer->append(pattern_bytes(5000, 4)));
        const PartPtr staged = XLFS_TRY(writer->finish());
        return commit_all(s,
                          {s.put_of("plain", "parts", {staged, s->zeros(3000), s->hold("end")})});
      },
      [](TestStore& s) -> Result<void> {
        const PutVersion a = XLFS_TRY(copy(s, "logged", "parts"));
        const PutVersion b = XLFS_TRY(copy(s, "parts", "logged"));
        return commit_all(s, {a, b, held(s, "kept", "k", 50, 5)});
      },
      [](TestStore& s) { return s->maintain(); },
      [](TestStore& s) {
        PutVersion bulky = held(s, "kept", "k", 10, 6);
        bulky.user.emplace("X-Amz-Meta-Bulk", std::string(kTooLargeToInline, 'x'));
        return commit_all(s, {bulky});
      },
      [](TestStore& s) -> Result<void> {
        const PutVersion moved = XLFS_TRY(copy(s, "logged", "d/moved"));
        return commit_all(s, {moved, DeleteKey{"plain", "logged"}, DeleteKey{"plain", "d/e/small"},
                              DeleteKey{"kept", "k"}});
      },
      [](TestStore& s) {
        const auto parts = std::vector{s->hold("a"), s->hold("b")};
        return commit_all(s, {RemoveBucket{"plain", true}, MakeBucket{"plain"},
                              s.put_of("plain", "parts", parts)});
      },
      [](TestStore& s) { return s->close(); },
  };
}

void lose_some(TestStore& site, int drives, int count, std::mt19937_64& random) {
  std::vector<int> order(drives);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  order.resize(count);
  site.lose_drives(order);
}

void crash_everywhere(int drives, int parity, uint64_t stride) {
  const std::vector<Step> steps = program();
  std::vector<Contents> states;
  {
    TestStore site({drives, parity});
    states.push_back(contents_of(site));
    for (const Step& step : steps) {
      step(site).take();
      states.push_back(contents_of(site));
    }
    states.push_back(states.back());
  }
  for (uint64_t point = 0;; point += stride) {
    CAPTURE(point);
    std::mt19937_64 random(point);
    TestStore site({drives, parity, false, point});
    site.power().fail_after(point);
    size_t done = 0;
    while (done < steps.size() && steps[done](site)) ++done;
    if (!site.power().has_failed()) break;

    random() % 4 == 0 ? site.kill() : site.cut_power();
    if (random() % 3 == 0) {
      site.power().fail_after(random() % 150);
      std::ignore = site.start();
      site.cut_power();
    }
    const bool degraded = random() % 2 == 0;
    if (degraded) lose_some(site, drives, parity, random);
    site.restart();
    const Contents found = contents_of(site);
    REQUIRE((found == states[done] || found == states[done + 1]));
    if (degraded) continue;

    for (const DriveStatus& drive : site->status().drives)
      CHECK(drive.state == DriveStatus::State::kOnline);
    const HealCounts counts = site->heal({.deep = true}, {})->counts;
    CHECK(counts.keys_healed + counts.debris_removed + counts.versions_lost == 0);
    site->discard_unrecovered_parts();
    site->maintain().take();
    for (const char* path : {".xlfs.sys/pending", ".xlfs.sys/trash", ".xlfs.sys/staged"}) {
      CHECK(site.drive(0).files(path).empty());
    }
    site.cut_power();
    lose_some(site, drives, parity, random);
    site.restart();
    REQUIRE((contents_of(site) == found));
  }
}

TEST_CASE("a power cut at any write point leaves whole batches, and loses none that succeeded") {
  crash_everywhere(4, 2, 1);
}

TEST_CASE("the same holds for one drive, and where the log is not on most drives") {
  crash_everywhere(1, 0, 1);
  crash_everywhere(6, 1, 5);
}

TEST_CASE(
    "an urgent batch can be read, and survives a power cut, before the drives have its keys") {
  TestStore site;
  site.make_bucket("books");
  site.put("books", "k", "old").take();
  std::atomic<bool> is_failing = true;
  for (int i = 0; i < 4; ++i) {
    site.drive(i).set_fault([&is_failing](FaultyDrive::Call call, const std::string& path) {
      return call == FaultyDrive::Call::kWrite && is_failing && path.starts_with("books/k/") ? EIO
                                                                                             : 0;
    });
  }
  const std::string bytes = pattern_bytes(300 * kKiB, 1);
  const BatchId id = site->commit({.operations = {site.put_of("books", "k", {site->hold(bytes)})},
                                   .is_urgent = true})
                         ->id;
  CHECK(site->last_batch() == id);
  CHECK((site.get("books", "k").take() == bytes));
  site.cut_power();
  is_failing = false;
  site.restart();
  CHECK((site.get("books", "k").take() == bytes));
  CHECK(site->commit({.operations = {site.put_of("none", "k", {})}, .is_urgent = true})
            .is(ErrorCode::kNoSuchBucket));
  for (int i = 0; i < 4; ++i) site.drive(i).set_fault({});
}

TEST_CASE(
    "a power cut among concurrent writers loses nothing that any of them was told is stored") {
  constexpr int kWriters = 8;
  for (uint64_t point = 50; point < 1500; point += 131) {
    CAPTURE(point);
    TestStore site({.background = true, .seed = point});
    site.make_bucket("books");
    site.power().fail_after(point);
    std::array<int, kWriters> stored{};
    {
      std::vector<std::jthread> threads;
      for (int i = 0; i < kWriters; ++i) {
        threads.emplace_back([&, i] {
          while (site.put("books", concat(i), concat(stored[i] + 1))) ++stored[i];
        });
      }
      while (!site.power().has_failed()) std::ignore = site->maintain();
    }
    site.cut_power();
    site.restart();
    for (int i = 0; i < kWriters; ++i) {
      const auto bytes = site.get("books", concat(i));
      const std::string found = bytes.is(ErrorCode::kNotFound) ? "0" : *bytes;
      CHECK((found == concat(stored[i]) || found == concat(stored[i] + 1)));
    }
  }
}

TEST_CASE("a power cut at any write point of a heal loses nothing, and revives nothing") {
  const std::vector<Step> steps = program();
  TestStore origin;
  for (size_t i = 0; i < 2; ++i) steps[i](origin).take();
  origin->maintain().take();
  const MemoryTree stale = origin.drive(0).snapshot();
  for (size_t i = 2; i < 6; ++i) steps[i](origin).take();
  const Contents expected = contents_of(origin);
  origin.stop();

  for (uint64_t point = 0;; ++point) {
    CAPTURE(point);
    TestStore site({.seed = point});
    site.kill();
    site.drive(0).replace(stale);
    site.drive(1).replace();
    for (const int i : {2, 3}) site.drive(i).replace(origin.drive(i).snapshot());
    site.power().fail_after(point);
    if (site.start()) std::ignore = site->heal({}, {});
    const bool was_cut = site.power().has_failed();
    site.cut_power();
    site.restart();
    REQUIRE((contents_of(site) == expected));
    CHECK(site->heal({}, {})->unhealed_drives.empty());
    site.cut_power();
    site.lose_drives({2, 3});
    site.restart();
    REQUIRE((contents_of(site) == expected));
    if (!was_cut) break;
  }
}

TEST_CASE("a power cut while formatting leaves drives that the next start takes") {
  for (uint64_t point = 0;; ++point) {
    CAPTURE(point);
    TestStore site({.seed = point});
    site.kill();
    for (int i = 0; i < 4; ++i) site.drive(i).replace();
    site.power().fail_after(point);
    std::ignore = site.start();
    if (!site.power().has_failed()) break;
    site.cut_power();
    site.restart();
    site->maintain().take();
    for (const DriveStatus& drive : site->status().drives)
      CHECK(drive.state == DriveStatus::State::kOnline);
  }
}

}  // namespace
}  // namespace xlfs
