// What the store does with metadata that is well formed but wrong, or that cannot be read.

#include <doctest/doctest.h>

#include <cerrno>

#include "engine/api/bucket_settings.h"
#include "engine/base/text.h"
#include "engine/drive/file_operations.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

void plant(TestStore& site, int drive, const std::string& path, const std::string& bytes) {
  make_directories(site.drive(drive), path.substr(0, path.rfind('/'))).take();
  write_file(site.drive(drive), path, bytes, Flush::kYes).take();
}

TEST_CASE("stale copies on as many drives as the parity decide nothing, and are healed") {
  for (const auto& layout : {std::pair(2, 1), {4, 2}, {6, 2}, {8, 4}}) {
    const int drives = layout.first;
    const int parity = layout.second;
    CAPTURE(drives);
    TestStore site({.drives = drives, .parity = parity});
    site.make_bucket("books");
    site.put("books", "d/a", "old").take();
    std::vector<std::string> old(parity);
    for (int i = 0; i < parity; ++i) old[i] = site.drive(i).contents("books/d/a/xl.meta");
    const Timestamp stamp = site.put("books", "d/a", "newer")->stamp;
    site.stop();
    for (int i = 0; i < parity; ++i) plant(site, i, "books/d/a/xl.meta", old[i]);
    site.restart();

    CHECK(site.get("books", "d/a").take() == "newer");
    CHECK(site->child("books", "d/", "a")->object->stamp == stamp);
    CHECK(site->list({"books"})->entries.at(0).version->size_bytes == 5);
    site->maintain().take();
    CHECK(site.drive(0).contents("books/d/a/xl.meta") != old[0]);
  }
}

TEST_CASE("one drive brings back neither a deleted key nor a removed bucket") {
  TestStore site;
  site.make_bucket("books");
  site.make_bucket("gone");
  site.put("books", "d/a", "old").take();
  const std::string old = site.drive(0).contents("books/d/a/xl.meta");
  site.erase("books", "d/a").take();
  site.commit(RemoveBucket{"gone"}).take();
  site.stop();
  plant(site, 0, "books/d/a/xl.meta", old);
  plant(site, 0, "gone/a/xl.meta", old);
  site.restart();

  CHECK(site->stat("books", "d/a").is(ErrorCode::kNotFound));
  CHECK_FALSE(site->child("books", "", "d")->is_directory);
  CHECK(site->buckets()->size() == 1);
  site->heal({}, {}).take();
  CHECK(site.drive(1).files("books").empty());
}

TEST_CASE("an xl.meta that was copied from another drive gives no wrong bytes") {
  const std::string bytes = pattern_bytes(1000, 1);
  for (int target = 0; target < 4; ++target) {
    TestStore site;
    site.make_bucket("books");
    site.put("books", "a", bytes).take();
    const std::string own = site.drive(target).contents("books/a/xl.meta");
    plant(site, target, "books/a/xl.meta",
          site.drive((target + 1) % 4).contents("books/a/xl.meta"));
    CHECK((site.get("books", "a").take() == bytes));
    site->heal({}, {}).take();
    CHECK((site.drive(target).contents("books/a/xl.meta") == own));
  }
}

TEST_CASE("a key whose metadata is lost is still listed") {
  TestStore site;
  site.make_bucket("books");
  for (const char* key : {"a", "d/b"}) {
    site.put("books", key, "x").take();
    for (int i = 0; i < 4; ++i) site.drive(i).flip_bit(concat("books/", key, "/xl.meta"), 40);
  }
  const ListPage page = site->list({.bucket = "books", .delimiter = "/"}).take();
  REQUIRE(page.entries.size() == 2);
  CHECK(page.entries[0].key == "a");
  CHECK(page.entries[1].key == "d/");
}

TEST_CASE("a bucket whose settings cannot be read is not taken for one without any") {
  TestStore site({.encrypts = true});
  site.make_bucket("books");
  const std::string document(site->bucket("books")->document(settings::kEncryption));
  site.stop();
  const std::string path = ".minio.sys/buckets/books/.metadata.bin/xl.meta";

  SUBCASE("for now") {
    for (int i = 0; i < 4; ++i) {
      site.drive(i).set_fault(
          [path](auto, const std::string& asked) { return asked == path ? EIO : 0; });
    }
    CHECK_FALSE(site.start().ok());
  }
  SUBCASE("for good") {
    for (int i = 0; i < 4; ++i) site.drive(i).flip_bit(path, 40);
    site.restart();
    CHECK(site.put("books", "a", "secret").is(ErrorCode::kReadOnly));
    site.set("books", settings::kEncryption, document).take();
    CHECK(site.put("books", "a", "secret").take().is_encrypted);
  }
}

TEST_CASE("a directory that someone put on a drive is left where it is") {
  TestStore site;
  site.make_bucket("books");
  site.stop();
  plant(site, 0, "backup/notes.txt", "mine");
  for (int i = 0; i < 4; ++i) site.drive(i).erase(".minio.sys/tmp");
  site.restart();
  site->heal({}, {}).take();
  CHECK(site.drive(0).files("backup").size() == 1);
}

}  // namespace
}  // namespace xlfs
