#include <doctest/doctest.h>

#include "engine/drive/drive_set.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

// Some are empty, and some span segments.
std::string record_of(Sequence sequence) {
  return pattern_bytes(sequence % 7 == 0 ? 70'000 : sequence % 5 * 700, sequence);
}

// Checks the records from `first` on, which must all be there.
void check_records(RecordLog& log, Sequence first) {
  Sequence next = first;
  const auto check = [&](Sequence sequence, std::string_view record) {
    CHECK(sequence == next++);
    CHECK((record == record_of(sequence)));
    return Result<void>();
  };
  log.read(first, check).take();
  CHECK(next == std::max(first, log.last() + 1));
}

void append_up_to(RecordLog& log, Sequence last) {
  while (log.last() < last) log.append(record_of(log.last() + 1));
}

TEST_CASE("synced records survive a power cut at any write point, and the loss of two drives") {
  for (uint64_t point = 0;; ++point) {
    CAPTURE(point);
    TestStore site({.seed = point});
    site.power().fail_after(point);
    Sequence synced = 0;
    Sequence first = 1;
    const auto run = [&]() -> Result<void> {
      for (int opening = 0; opening < 2; ++opening) {
        const auto log = XLFS_TRY(site->open_journal());
        for (int round = 0; round < 3; ++round) {
          append_up_to(*log, log->last() + 4);
          XLFS_TRY(log->sync(log->last()));
          synced = log->last();
          XLFS_TRY(log->trim(first = synced - 2));
        }
      }
      return {};
    };
    if (run() && !site.power().has_failed()) break;
    site.cut_power();
    site.lose_drives({static_cast<int>(point % 4), static_cast<int>(point / 4 % 4)});
    site.restart();
    const auto log = site->open_journal().take();
    REQUIRE(log->last() >= synced);
    check_records(*log, first);
  }
}

TEST_CASE("published records survive a kill, and discarded ones never return") {
  TestStore site;
  auto log = site->open_journal().take();
  append_up_to(*log, 20);
  log->publish(20).take();
  log = nullptr;
  site.kill();
  site.restart();
  log = site->open_journal().take();
  REQUIRE(log->last() == 20);
  log->discard_after(9).take();
  log = nullptr;
  site.cut_power();
  site.restart();
  log = site->open_journal().take();
  CHECK(log->last() == 9);
  check_records(*log, 1);
}

TEST_CASE("a log moves off a failing drive, and keeps its queue through a failure") {
  TestStore site;
  auto log = site->open_journal().take();
  append_up_to(*log, 10);
  log->publish(10).take();
  site.drive(0).vanish();
  append_up_to(*log, 12);
  log->sync(12).take();
  site.drive(1).vanish();
  append_up_to(*log, 15);
  CHECK(log->sync(15).is(ErrorCode::kNoQuorum));
  site.drive(1).vanish(false);
  site->maintain().take();
  log->sync(15).take();
  log = nullptr;
  site.cut_power();
  site.drive(0).vanish(false);
  site.lose_drives({1, 2});
  site.restart();
  log = site->open_journal().take();
  CHECK(log->last() == 15);
  check_records(*log, 1);
}

TEST_CASE("a mirror that goes back in time between two writes is written anew") {
  TestStore site;
  auto log = site->open_journal().take();
  log->sync(log->append(record_of(1))).take();
  const MemoryTree earlier = site.drive(0).snapshot();
  append_up_to(*log, 3);
  log->sync(3).take();
  SUBCASE("stale") {
    site.drive(0).replace(earlier);
  }
  SUBCASE("empty") {
    site.drive(0).replace();
  }
  site->heal({}, {}).take();
  append_up_to(*log, 30);
  log->sync(30).take();
  log = nullptr;
  site.cut_power();
  site.lose_drives({1, 2});
  site.restart();
  log = site->open_journal().take();
  CHECK(log->last() == 30);
  check_records(*log, 1);
}

TEST_CASE("rot in different places of every mirror loses no record") {
  TestStore site;
  auto log = site->open_journal().take();
  append_up_to(*log, 30);
  log->sync(30).take();
  log = nullptr;
  site.stop();
  for (int i = 0; i < 3; ++i) {
    const auto files = site.drive(i).files(".xlfs.sys/logs/1/journal");
    for (size_t j = i; j < files.size(); j += 3) site.drive(i).flip_bit(files[j], 20 + 300 * i);
  }
  site.restart();
  log = site->open_journal().take();
  CHECK(log->last() == 30);
  check_records(*log, 1);
}

TEST_CASE("a trimmed log reuses its segments") {
  TestStore site;
  const auto log = site->open_journal().take();
  for (Sequence last = 7; last < 400; last += 7) {
    append_up_to(*log, last);
    log->sync(last).take();
    log->trim(last + 1).take();
  }
  // The head, the most that was ever live, and as many spares.
  CHECK(site.drive(0).files(".xlfs.sys/logs/1/journal").size() <= 1 + 2 * 5);
}

TEST_CASE("the logs lie on different drives, and stay there") {
  TestStore site({.drives = 8, .parity = 2});
  const auto mirrors_of = [&site](const std::string& log) {
    return DriveMask::all(8).where(
        [&](int drive) { return !site.drive(drive).files(".xlfs.sys/logs/1/" + log).empty(); });
  };
  site->open_journal().take();
  const DriveMask commit = mirrors_of("commit");
  CHECK(commit.count() == 3);
  CHECK(mirrors_of("journal") != commit);
  site.restart();
  CHECK(mirrors_of("commit") == commit);
}

}  // namespace
}  // namespace xlfs
