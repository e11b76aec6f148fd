#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

constexpr size_t kFirstPartBytes = 9 * kMiB + 3;
const std::string kBytes = pattern_bytes(kFirstPartBytes + 3 * kMiB + 77, 1);

void fill_and_cool(TestStore& site, int drives) {
  site.make_bucket("books");
  const std::string_view bytes = kBytes;
  site.commit(site.put_of("books", "large",
                          {site.part(bytes.substr(0, kFirstPartBytes)).take(),
                           site.part(bytes.substr(kFirstPartBytes)).take()}))
      .take();
  for (int i = 0; i < drives; ++i) site.drive(i).forget_cache();
}

std::string read_in_steps(TestStore& site, size_t step) {
  std::string bytes;
  const auto open = site->open("books", "large").take();
  for (const PartPtr& part : open->parts) {
    for (uint64_t offset = 0; offset < part->size_bytes(); offset += step) {
      std::string piece(std::min<uint64_t>(step, part->size_bytes() - offset), '\0');
      part->read(offset, piece).take();
      bytes += piece;
    }
  }
  return bytes;
}

uint64_t bytes_read_ahead(TestStore& site, int drives) {
  uint64_t bytes = 0;
  for (int i = 0; i < drives; ++i) bytes += site.drive(i).bytes_read_direct();
  return bytes;
}

TEST_CASE("a cold sequential read is read ahead, once, and across parts") {
  const std::map<int, size_t> steps{{1, 128 * kKiB}, {4, kMiB}, {5, 300 * kKiB + 1}};
  for (const int drives : {1, 4, 5}) {
    CAPTURE(drives);
    TestStore site({.drives = drives, .background = drives == 4});
    fill_and_cool(site, drives);
    CHECK((read_in_steps(site, steps.at(drives)) == kBytes));
    CHECK(bytes_read_ahead(site, drives) > kBytes.size() - 3 * kMiB);
    CHECK(bytes_read_ahead(site, drives) < kBytes.size());
  }
}

TEST_CASE("many sequential readers at once are all read ahead") {
  constexpr int kReaders = 8;
  TestStore site({.drives = 1});
  site.make_bucket("books");
  std::vector<PartPtr> parts;
  for (int i = 0; i < kReaders; ++i) {
    site.put("books", concat(i), kBytes).take();
    parts.push_back(site->open("books", concat(i)).take()->parts.front());
  }
  site.drive(0).forget_cache();
  std::string piece(kMiB, '\0');
  for (uint64_t offset = 0; offset < 4 * kMiB; offset += kMiB) {
    for (const PartPtr& part : parts) {
      part->read(offset, piece).take();
      CHECK((piece == kBytes.substr(offset, kMiB)));
    }
  }
  // The first block shows no pattern yet. Each reader has had the next three, and has three to
  // come.
  CHECK(bytes_read_ahead(site, 1) >= kReaders * 6 * kMiB);
}

TEST_CASE("scattered reads start no reading ahead") {
  TestStore site;
  fill_and_cool(site, 4);
  const PartPtr part = site->open("books", "large").take()->parts.front();
  std::string piece(4096, '\0');
  for (const uint64_t block : {3, 0, 1, 2, 7, 5}) {
    part->read(block * kMiB, piece).take();
    CHECK(piece == kBytes.substr(block * kMiB, piece.size()));
  }
  CHECK(bytes_read_ahead(site, 4) == 0);
}

TEST_CASE("a rotten shard that was read ahead is read round, and healed") {
  TestStore site;
  fill_and_cool(site, 4);
  for (int i = 0; i < 4; ++i) {
    for (const std::string& path : site.drive(i).files("books/large")) {
      if (path.ends_with("part.1")) site.drive(i).flip_bit(path, (4 + i) * kMiB / 2 + 4096);
    }
  }
  CHECK((read_in_steps(site, kMiB) == kBytes));
  site->maintain().take();
  site.lose_drives({0, 1});
  CHECK((read_in_steps(site, kMiB) == kBytes));
}

TEST_CASE("a cold listing gives what a warm one does") {
  TestStore site({.background = true});
  site.make_bucket("books");
  Batch batch;
  for (int i = 0; i < 300; ++i) {
    const std::string key = concat(i % 7, i % 3 == 0 ? "/" : "-", i, i % 5 == 0 ? "/" : "");
    batch.operations.emplace_back(site.put_of("books", key, {}));
  }
  site->commit(std::move(batch)).take();
  const auto keys = [&] {
    std::vector<std::string> found;
    for (ListEntry& entry : site->list({.bucket = "books", .all_versions = true}).take().entries)
      found.push_back(entry.key);
    return found;
  };
  const std::vector<std::string> warm = keys();
  CHECK(warm.size() == 300);
  for (int i = 0; i < 4; ++i) site.drive(i).forget_cache();
  CHECK(keys() == warm);
}

}  // namespace
}  // namespace xlfs
