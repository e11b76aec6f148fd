#include <doctest/doctest.h>

#include <set>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

void put_numbered(TestStore& site, int first, int end, std::string_view bytes) {
  for (int i = first; i < end; ++i) site.put("books", concat(i / 100, '/', i), bytes).take();
}

// Gives the keys of the bucket whose metadata the second drive reads during `work`.
std::set<std::string> keys_read_by(TestStore& site, const std::function<void()>& work) {
  std::set<std::string> keys;
  site.drive(1).set_fault([&](FaultyDrive::Call call, const std::string& path) {
    if (call == FaultyDrive::Call::kRead && path.starts_with("books/") && path.ends_with("xl.meta"))
      keys.insert(path);
    return 0;
  });
  work();
  site.drive(1).set_fault({});
  return keys;
}

// The first drive must then be one of the two that every read needs.
void check_first_drive_serves(TestStore& site, const Contents& contents) {
  REQUIRE(site->status().drives[0].state == DriveStatus::State::kOnline);
  site.stop();
  site.lose_drives({2, 3});
  site.restart();
  CHECK((contents_of(site) == contents));
}

TEST_CASE("a drive that returns is healed from the keys that it missed, even after restarts") {
  TestStore site;
  site.make_bucket("books");
  put_numbered(site, 0, 300, "old");
  site->maintain().take();
  site.drive(0).vanish();
  put_numbered(site, 295, 305, "new");
  site.restart();
  site.erase("books", "0/0").take();
  site.make_bucket("later");
  site.put("later", "k", pattern_bytes(2 * kMiB, 1)).take();
  site.cut_power();
  site.restart();
  const Contents contents = contents_of(site);

  site.drive(0).vanish(false);
  CHECK(keys_read_by(site, [&] { site->maintain().take(); }).size() < 20);
  CHECK(site.drive(0).files("books/0/0").empty());
  check_first_drive_serves(site, contents);
}

TEST_CASE("a drive whose lists of missed keys are lost is healed all the same") {
  TestStore site;
  site.make_bucket("books");
  site.drive(0).vanish();
  put_numbered(site, 0, 5, "new");
  site.stop();
  for (int i = 1; i < 4; ++i) {
    const std::vector<std::string> lists = site.drive(i).files(".xlfs.sys/logs/1/missed");
    REQUIRE_FALSE(lists.empty());
    for (const std::string& path : lists) site.drive(i).flip_bit(path, 20);
  }
  site.drive(0).vanish(false);
  site.restart();
  site->maintain().take();
  check_first_drive_serves(site, contents_of(site));
}

TEST_CASE("the rebuild of a drive goes on after a restart, and misses no write made meanwhile") {
  TestStore site;
  site.make_bucket("books");
  put_numbered(site, 0, 900, "old");
  site.stop();
  site.drive(0).replace();
  site.drive(0).set_mountpoint(true);
  std::atomic<bool> is_half_done = false;
  site.drive(0).set_fault([&](FaultyDrive::Call, const std::string& path) {
    if (path.starts_with("books/6/")) is_half_done = true;
    is_half_done.notify_all();
    return 0;
  });
  site.options().background = true;
  site.restart();
  is_half_done.wait(false);
  site.options().background = false;
  site.restart();
  site.drive(0).set_fault({});
  const DriveStatus drive = site->status().drives[0];
  CHECK((drive.state == DriveStatus::State::kOnline || drive.heal.fraction_done > 0.25));

  put_numbered(site, 0, 3, "new");
  site.cut_power();
  site.restart();
  const Contents contents = contents_of(site);
  site->maintain().take();
  check_first_drive_serves(site, contents);
}

TEST_CASE("drives that lost .minio.sys are put together from their objects, in any order") {
  TestStore site({.drives = 6, .parity = 2});
  site.make_bucket("books");
  site.put("books", "small", "small").take();
  site.put("books", "d/large", pattern_bytes(2 * kMiB, 1)).take();
  const Contents contents = contents_of(site);
  site.stop();
  for (int i = 0; i < 6; ++i) {
    site.drive(i).erase(".minio.sys");
    site.drive(i).erase(".xlfs.sys");
  }
  const MemoryTree first = site.drive(0).snapshot();
  site.drive(0).replace(site.drive(4).snapshot());
  site.drive(4).replace(first);

  site.set_source(0, 5);
  CHECK(site.start().error().message.find("spread over 6 drives") != std::string::npos);
  CHECK(site.drive(0).files(".minio.sys").empty());
  site.set_source(0, 6);
  site.restart();
  CHECK((contents_of(site) == contents));
  // The bucket may have been versioned or locked, so it takes no write until that is said again.
  CHECK_FALSE(site.put("books", "small", "other"));
}

}  // namespace
}  // namespace xlfs
