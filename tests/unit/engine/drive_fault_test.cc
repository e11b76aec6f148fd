#include <doctest/doctest.h>

#include <cerrno>
#include <thread>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

using Call = FaultyDrive::Call;
using State = DriveStatus::State;

const std::string kLarge = pattern_bytes(kMiB + 7, 1);

State state_of(TestStore& site, int position) {
  return site->status().drives.at(position).state;
}

void fill(TestStore& site) {
  site.make_bucket("books");
  site.put("books", "small", "hello").take();
  site.put("books", "large", kLarge).take();
  site->maintain().take();
}

void check_filled(TestStore& site) {
  CHECK(site.get("books", "small").take() == "hello");
  CHECK((site.get("books", "large").take() == kLarge));
}

void restart_without(TestStore& site, const std::vector<int>& drives) {
  site.cut_power();
  site.lose_drives(drives);
  site.restart();
}

// Enough that the commit log lets go of all that came before.
void outrun_the_log(TestStore& site) {
  site.put("books", "filler", pattern_bytes(100 * kKiB, 9)).take();
  site->maintain().take();
}

TEST_CASE("a drive that was away is healed, and brings no deleted key or bucket back") {
  TestStore site;
  fill(site);
  site.make_bucket("old");
  site.put("books", "d/gone", kLarge).take();
  site.put("books", "changed", "old").take();
  site.drive(0).vanish();
  site.erase("books", "d/gone").take();
  site.put("books", "changed", "new").take();
  site.commit(RemoveBucket{"old"}).take();
  CHECK(state_of(site, 0) == State::kOffline);
  SUBCASE("from the log") {}
  SUBCASE("by a walk") {
    outrun_the_log(site);
  }
  SUBCASE("after a restart") {
    outrun_the_log(site);
    site.stop();
    site.drive(0).vanish(false);
    site.restart();
    CHECK(state_of(site, 0) == State::kHealing);
    CHECK(site.get("books", "changed").take() == "new");
    CHECK(site.get("books", "d/gone").is(ErrorCode::kNotFound));
  }
  site.drive(0).vanish(false);
  site->maintain().take();
  CHECK(state_of(site, 0) == State::kOnline);
  CHECK(site.drive(0).files("books") == site.drive(1).files("books"));
  restart_without(site, {1, 2});
  check_filled(site);
  CHECK(site.get("books", "changed").take() == "new");
  CHECK_FALSE(site->child("books", "", "d")->is_directory);
  CHECK(site->buckets()->size() == 1);
}

TEST_CASE("a small part that was torn on a drive that dropped out is not taken for whole") {
  TestStore site;
  site.make_bucket("books");
  const std::string bytes = pattern_bytes(300 * kKiB, 1);
  site.put("books", "a", bytes).take();
  site.drive(0).vanish();
  site.drive(0).flip_bit(site.drive(0).file_named("books/a", "part.1"), 100);
  outrun_the_log(site);
  site.drive(0).vanish(false);
  site->maintain().take();
  restart_without(site, {1, 2});
  CHECK((site.get("books", "a").take() == bytes));
}

TEST_CASE("an empty drive is filled only when asked, or if it is a mountpoint, and shares parts") {
  TestStore site;
  fill(site);
  site.commit(site.put_of("books", "copy", site->open("books", "large").take()->parts)).take();
  site.drive(1).replace();
  site->maintain().take();
  CHECK(state_of(site, 1) == State::kUnformatted);
  CHECK(site.drive(1).files().empty());
  SUBCASE("asked") {
    CHECK(site->heal({}, {})->adopted_drives == std::vector<std::string>{"d1"});
  }
  SUBCASE("mountpoint") {
    site.drive(1).set_mountpoint(true);
    site->maintain().take();
  }
  CHECK(state_of(site, 1) == State::kOnline);
  CHECK(site.drive(1)
            .stat(site.drive(1).file_named("books/copy", "part.1"), Drive::Wait::kAllowed)
            ->links == 2);
  restart_without(site, {0, 2});
  check_filled(site);
}

TEST_CASE("below write quorum writes fail and reads go on, until a drive returns") {
  TestStore site;
  fill(site);
  site.lose_drives({0, 1});
  CHECK(site.put("books", "small", "other").is(ErrorCode::kNoQuorum));
  CHECK(site->check_room(0, 0).is(ErrorCode::kNoQuorum));
  CHECK_FALSE(site->status().writable);
  check_filled(site);
  site.drive(1).vanish(false);
  site->maintain().take();
  CHECK(site.put("books", "new", "x").ok());
}

TEST_CASE("a failed flush is never a success") {
  TestStore site;
  fill(site);
  for (const int i : {0, 1}) site.drive(i).fail_all(Call::kSync);
  CHECK_FALSE(site.put("books", "small", "lost").ok());
  check_filled(site);
  for (const int i : {0, 1}) site.drive(i).set_fault({});
  site->maintain().take();
  site.put("books", "after", "x").take();
  restart_without(site, {2, 3});
  check_filled(site);
  CHECK(site.get("books", "after").take() == "x");
}

TEST_CASE("a batch that is logged but that no drive takes is still readable, and lands later") {
  TestStore site;
  fill(site);
  const auto refuse = [](Call call, const std::string& path) {
    return call == Call::kWrite && path.starts_with("books/") ? EIO : 0;
  };
  for (int i = 0; i < 4; ++i) site.drive(i).set_fault(refuse);
  site.put("books", "d/new", "logged").take();
  CHECK(site.get("books", "d/new").take() == "logged");
  CHECK(site->list({"books"})->entries.size() == 3);
  CHECK_FALSE(site->status().writable);
  for (int i = 0; i < 4; ++i) site.drive(i).set_fault({});
  site->maintain().take();
  CHECK(site->status().writable);
  restart_without(site, {0, 1});
  CHECK(site.get("books", "d/new").take() == "logged");
}

TEST_CASE("rotten shards and metadata are read round, and then healed") {
  for (int drive = 0; drive < 4; ++drive) {
    TestStore site;
    fill(site);
    FaultyDrive& rotten = site.drive(drive);
    const std::string part = site.drive(drive).file_named("books/large", "part.1");
    const std::string part_bytes = rotten.contents(part);
    const std::string meta = rotten.contents("books/small/xl.meta");
    for (size_t offset = 0; offset < meta.size(); ++offset) {
      rotten.flip_bit("books/small/xl.meta", offset);
      REQUIRE(site.get("books", "small").take() == "hello");
      rotten.flip_bit("books/small/xl.meta", offset);
    }
    rotten.flip_bit("books/small/xl.meta", meta.size() - 1);
    rotten.flip_bit(part, 100);
    check_filled(site);
    site->maintain().take();
    // Reads do not look at parity.
    CHECK(site->heal({.deep = true}, {})->counts.versions_lost == 0);
    CHECK((rotten.contents(part) == part_bytes));
    CHECK((rotten.contents("books/small/xl.meta") == meta));
  }
}

TEST_CASE("keys deleted by hand from `parity` drives are still there, and a read heals them") {
  TestStore site;
  fill(site);
  for (const int i : {0, 1}) site.drive(i).erase("books");
  CHECK(site->list({"books"})->entries.size() == 2);
  check_filled(site);
  site->maintain().take();
  CHECK(site.drive(0).files("books") == site.drive(2).files("books"));
}

TEST_CASE("what is beyond repair gives an error, is listed, and can be removed") {
  TestStore site;
  fill(site);
  for (int i = 0; i < 3; ++i)
    site.drive(i).flip_bit(site.drive(i).file_named("books/large", "part.1"), 40);
  for (int i = 0; i < 4; ++i) site.drive(i).flip_bit("books/small/xl.meta", 40);
  CHECK(site.get("books", "large").is(ErrorCode::kCorrupt));
  CHECK(site.get("books", "small").is(ErrorCode::kCorrupt));
  const HealReport report = site->heal({.deep = true}, {}).take();
  REQUIRE(report.lost.size() == 2);
  CHECK(report.lost[0].key == "large");
  site.erase("books", "large").take();
  site.erase("books", "small").take();
  CHECK(site.drive(0).files("books").empty());
}

TEST_CASE("drives that something else has filled refuse writes, but take removals") {
  TestStore site({.ballast = true});
  for (int i = 0; i < 4; ++i) site.drive(i).limit(16 * kMiB, 2000);
  fill(site);
  site.make_bucket("kept", Versioning::kEnabled);
  const VersionId old = site.put("kept", "a", kLarge)->version;
  site->maintain().take();
  SUBCASE("bytes") {
    for (int i = 0; i < 4; ++i) site.drive(i).fill_bytes();
  }
  SUBCASE("inodes") {
    for (int i = 0; i < 4; ++i) site.drive(i).fill_inodes();
  }
  CHECK(site->check_room(1, 1).is(ErrorCode::kNoSpace));
  CHECK(site.put("books", "more", "x").is(ErrorCode::kNoSpace));
  CHECK(site.put("books", "more", kLarge).is(ErrorCode::kNoSpace));
  CHECK(site->check_room(0, 0).ok());
  CHECK(site.erase("kept", "a").ok());
  CHECK(site.commit(RemoveVersion{"kept", "a", old}).ok());
  CHECK(site->commit({Writer::kMount, {site.put_of("books", "settled", {site->hold("x")})}}).ok());
  site->maintain().take();
  CHECK(site->status().writable);
  check_filled(site);
}

TEST_CASE("a hung drive holds up neither reads nor writes, and is taken back") {
  TestStore site({.background = true});
  fill(site);
  site.options().drive_timeout = std::chrono::milliseconds(500);
  site.restart();
  site.drive(0).hang();
  check_filled(site);
  site.put("books", "during", kLarge).take();
  CHECK(state_of(site, 0) == State::kOffline);
  site.drive(0).hang(false);
  while (state_of(site, 0) != State::kOnline) std::ignore = site->maintain();
  restart_without(site, {1, 2});
  CHECK((site.get("books", "during").take() == kLarge));
}

TEST_CASE("a block that fails after its append has returned fails the part, but not its start") {
  std::array<int, 4> writes{};
  TestStore site({.background = true});
  const std::string bytes = pattern_bytes(3 * kMiB, 1);
  for (int i = 0; i < 4; ++i) {
    // The first is the file's creation.
    site.drive(i).set_fault([&count = writes[i]](Call call, const std::string& path) {
      return call == Call::kWrite && path.starts_with(".xlfs.sys/staged/") && ++count > 3 ? ENOSPC
                                                                                          : 0;
    });
  }
  std::string reference;
  {
    const auto writer = site->stage({}).take();
    writer->append(bytes).take();
    CHECK(writer->finish().is(ErrorCode::kNoSpace));
    const PartPtr start = writer->written();
    CHECK(start->size_bytes() == 2 * kMiB);
    site->flush_parts({&start, 1}).take();
    site->preserve_staged_parts();
    reference = start->reference();
  }
  restart_without(site, {0, 1});
  std::string found(2 * kMiB, '\0');
  site->recover_part(reference, true).take()->read(0, found).take();
  CHECK(bytes.starts_with(found));
}

TEST_CASE("readers see whole versions while writers, checkpoints and heals run") {
  TestStore site({.background = true});
  site.make_bucket("books");
  std::atomic<int> writing = 2;
  std::atomic<int> wrong = 0;
  const auto size_of = [](char fill) { return fill % 3 == 0 ? 300 * kKiB : 1000; };
  site.put("books", "d/a", std::string(size_of(0), 0)).take();
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 2; ++i) {
      threads.emplace_back([&, own = concat("d/e/", i)] {
        for (char fill = 1; fill < 80; ++fill) {
          wrong += !site.put("books", "d/a", std::string(size_of(fill), fill));
          wrong += !(fill % 2 == 0 ? site.put("books", own, "x") : site.erase("books", own));
        }
        --writing;
      });
    }
    threads.emplace_back([&] {
      while (writing > 0)
        wrong += !site->maintain() || site->heal({}, {})->counts.versions_lost != 0;
    });
    while (writing > 0) {
      const auto bytes = site.get("books", "d/a");
      wrong += !bytes || *bytes != std::string(size_of(bytes->front()), bytes->front());
      wrong += !site->child("books", "", "d")->is_directory;
    }
  }
  CHECK(wrong == 0);
  for (int i = 0; i < 4; ++i) CHECK(state_of(site, i) == State::kOnline);
}

TEST_CASE("MinIO starting beside the daemon stops it, and a restart recovers") {
  for (const int first : {4, 2}) {
    TestStore site;
    fill(site);
    for (int i = 0; i < 4; ++i) {
      if (i == first) std::ignore = site->heal({.cancelled = [] { return true; }}, {});
      site.drive(i).erase(".minio.sys/tmp");
    }
    std::ignore = site->maintain();
    CHECK_FALSE(site->status().writable);
    site.restart();
    site->maintain().take();
    check_filled(site);
    CHECK(site->status().writable);
  }
}

TEST_CASE("after MinIO has run, the logs are set aside and keys need a quorum until a heal") {
  TestStore site;
  fill(site);
  site.put("books", "dangling", "x").take();
  {
    const auto journal = site->open_journal().take();
    journal->sync(journal->append("stale")).take();
  }
  const BatchId last = site->last_batch();
  site.stop();
  for (int i = 0; i < 4; ++i) site.drive(i).erase(".minio.sys/tmp");
  for (int i = 1; i < 4; ++i) site.drive(i).erase("books/dangling");
  site.drive(0).erase("books/small");
  site.restart();
  CHECK(site->open_journal().take()->last() == 0);
  CHECK(site->changes(last, 10).is(ErrorCode::kStale));
  for (int round = 0; round < 2; ++round) {
    check_filled(site);
    CHECK(site->list({"books"})->entries.size() == 2);
    site->maintain().take();
  }
  CHECK(site.drive(0).files("books") == site.drive(1).files("books"));
  CHECK_FALSE(site.drive(0).files(".xlfs.sys/set-aside").empty());
}

}  // namespace
}  // namespace xlfs
