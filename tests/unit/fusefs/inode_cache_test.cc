#include "fusefs/cache/inode_cache.h"

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "fusefs/mapping/inode_number.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

constexpr InodeNumber kFile{0x1234567890};
constexpr InodeNumber kOther{0x7edcba9876543210};

class CacheFixture {
 protected:
  CacheFixture() { reopen(); }
  ~CacheFixture() {
    cache.reset();
    fs::remove_all(directory);
  }

  void reopen() {
    cache.reset();
    scans_requested = 0;
    cache = std::make_unique<InodeCache>(file, logger);
    cache->on_incomplete([this] { ++scans_requested; });
  }

  void commit(InodeNumber inode, std::string key, int64_t stamp_ns) const {
    cache->on_commit({.changes = {{.kind = Change::Kind::kVersionAdded,
                                   .bucket = "bucket",
                                   .key = std::move(key),
                                   .stamp = from_unix_ns(stamp_ns),
                                   .inode = inode}}});
  }

  void scan(const std::map<std::string, InodeNumber>& files, bool resumed = false) const {
    cache->begin_cycle(resumed);
    for (const auto& [key, inode] : files) {
      ObjectVersion version{.stamp = from_unix_ns(1)};
      version.system.emplace(keys::kInode, concat(static_cast<uint64_t>(inode)));
      cache->visit("bucket", key, {&version, 1});
    }
    cache->end_cycle();
  }

  std::string find(InodeNumber inode) const { return cache->find(inode).value_or("nowhere"); }

  const fs::path directory = fs::temp_directory_path() / concat("xlfs-cache-", random_u64());
  fs::path file = directory / "inodes.sqlite";
  const Logger logger{Logger::Level::kOff};
  std::unique_ptr<InodeCache> cache;
  int scans_requested = 0;
};

TEST_CASE_FIXTURE(CacheFixture, "the inode cache finds a path at once and after a restart") {
  cache->note(kFile, "bucket/not \xff utf-8");
  CHECK(find(kFile) == "bucket/not \xff utf-8");
  commit(kOther, "committed", 1);
  reopen();
  CHECK(find(kFile) == "bucket/not \xff utf-8");
  CHECK(find(kOther) == "bucket/committed");
  CHECK(find(InodeNumber{5}) == "nowhere");
}

TEST_CASE_FIXTURE(CacheFixture, "a replica that arrives late does not undo a rename") {
  commit(kFile, "new name", 20);
  commit(kFile, "old name", 10);
  CHECK(find(kFile) == "bucket/new name");
}

TEST_CASE_FIXTURE(CacheFixture, "a scan indexes files and implied directories, but no records") {
  scan({{"a/b/file", kFile}, {concat(keys::kLinkRecordPrefix, 7), kOther}});
  CHECK(find(kFile) == "bucket/a/b/file");
  CHECK(find(inode_of("bucket/a/", nullptr)) == "bucket/a/");
  CHECK(find(kOther) == "nowhere");
}

TEST_CASE_FIXTURE(CacheFixture, "a scan loses nothing to the bound on the queue") {
  constexpr uint64_t kCount = 70000;
  std::map<std::string, InodeNumber> files;
  for (uint64_t number = 0; number < kCount; ++number) {
    files.emplace(concat(kCount + 100000 + number), InodeNumber{number + 2});
  }
  scan(files);
  CHECK(find(InodeNumber{2}) == "bucket/170000");
  CHECK(find(InodeNumber{kCount + 1}) == "bucket/239999");
}

TEST_CASE_FIXTURE(CacheFixture, "an inode that two scans in a row miss is forgotten") {
  scan({{"stays", kFile}, {"goes", kOther}});
  scan({{"stays", kFile}});
  CHECK(find(kOther) == "bucket/goes");
  scan({{"stays", kFile}});
  CHECK(find(kOther) == "nowhere");
  CHECK(find(kFile) == "bucket/stays");
}

TEST_CASE_FIXTURE(CacheFixture, "a new inode cache asks for scans until it has had a whole one") {
  CHECK(scans_requested == 1);
  scan({}, /*resumed=*/true);
  CHECK(scans_requested == 2);
  scan({});
  CHECK(scans_requested == 2);
  reopen();
  CHECK(scans_requested == 0);
}

TEST_CASE_FIXTURE(CacheFixture, "a damaged inode cache starts afresh") {
  scan({{"file", kFile}});
  cache.reset();
  std::fstream raw(file, std::ios::in | std::ios::out | std::ios::binary);
  SUBCASE("in its header") {
    raw << std::string(100, 'x');
  }
  SUBCASE("in a table, which shows only when that is read") {
    raw.seekp(4096) << std::string(4096, 'x');
  }
  SUBCASE("by having a later format") {
    raw.seekp(63) << '\2';
  }
  raw.close();

  reopen();
  CHECK(find(kFile) == "nowhere");
  CHECK(scans_requested >= 1);
  scan({{"file", kFile}});
  reopen();
  CHECK(find(kFile) == "bucket/file");
}

TEST_CASE_FIXTURE(CacheFixture, "an inode cache that cannot be stored still answers") {
  file /= "below a file";
  reopen();
  cache->note(kFile, "bucket/file");
  CHECK(find(kFile) == "bucket/file");
}

TEST_CASE_FIXTURE(CacheFixture, "inodes that fold to one small number get different ones") {
  const InodeNumber last{0xffffffff};
  const InodeNumber twin{0x1fffffffe};
  CHECK(cache->small_number(last) == 0xffffffff);
  CHECK(cache->small_number(twin) == 2);
  reopen();
  CHECK(cache->small_number(twin) == 2);
  CHECK(cache->small_number(last) == 0xffffffff);
}

}  // namespace
}  // namespace xlfs
