#include <doctest/doctest.h>

#include <thread>

#include "engine/base/text.h"
#include "engine/drive/drive_paths.h"
#include "tests/support/engine/test_guard.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

void let_minio_run(TestStore& site) {
  site.stop();
  for (int i = 0; i < 4; ++i) site.drive(i).erase(paths::kSentinel);
  site.restart();
}

TEST_CASE("a bucket's size follows each commit and any power cut, without a walk") {
  bool finished = false;
  for (uint64_t point = 0; !finished; ++point) {
    CAPTURE(point);
    TestStore site({.seed = point});
    site.make_bucket("books");
    site.put("books", "a", std::string(100, 'a')).take();
    site->maintain().take();
    site.power().fail_after(point);
    std::ignore = site.put("books", "b", std::string(20, 'b'));
    std::ignore = site->maintain();
    std::ignore = site.put("books", "a", "new");
    finished = !site.power().has_failed();
    site.cut_power();
    site.restart();
    const auto b = site.get("books", "b");
    CHECK(site->used_bytes("books") == site.get("books", "a")->size() + (b ? b->size() : 0));
  }
}

TEST_CASE("drives that MinIO has had are counted once, beside other writes") {
  TestStore site;
  site.make_bucket("books");
  std::map<std::string, size_t> sizes;
  for (size_t i = 0; i < 200; i += 2) {
    site.put("books", concat(i % 7, '/', i), std::string(sizes[concat(i % 7, '/', i)] = i, 'x'))
        .take();
  }
  let_minio_run(site);
  CHECK(site->used_bytes("books") == 0);
  {
    const std::jthread counting([&] { site->maintain().take(); });
    std::mt19937_64 random(1);
    for (int round = 0; round < 100; ++round) {
      const size_t i = random() % 200;
      const std::string key = concat(i % 7, '/', i);
      sizes[key] = random() % 3 == 0 ? 0 : random() % 500;
      (sizes[key] == 0 ? site.erase("books", key)
                       : site.put("books", key, std::string(sizes[key], 'y')))
          .take();
    }
  }
  uint64_t total = 0;
  for (const auto& [key, size] : sizes) total += size;
  CHECK(site->used_bytes("books") == total);
  site.cut_power();
  site.restart();
  CHECK(site->used_bytes("books") == total);

  site->commit({.operations = {RemoveBucket{"books", true}, MakeBucket{"books"}}}).take();
  CHECK(site->used_bytes("books") == 0);
}

TEST_CASE("guards see a batch's growth, and bind clients and peers but not the settler") {
  TestStore site;
  site.make_bucket("books");
  TestGuard guard(site.store());
  guard.quota_bytes = 10;
  const auto six_bytes = [&](const char* key) {
    return site.put_of("books", key, {site->hold("123456")});
  };
  CHECK(site->commit({.operations = {six_bytes("a"), six_bytes("b")}}).is(ErrorCode::kOverQuota));
  CHECK(site.commit(six_bytes("a")).ok());
  CHECK(site.commit(six_bytes("a")).ok());
  CHECK(site->commit({Writer::kPeer, {six_bytes("b")}}).is(ErrorCode::kOverQuota));
  CHECK(site->commit({Writer::kMount, {six_bytes("b")}}).ok());
  CHECK(site.erase("books", "a").ok());

  guard.is_passive = true;
  CHECK(site.erase("books", "b").is(ErrorCode::kReadOnly));
  CHECK(site.commit(MakeBucket{"more"}).is(ErrorCode::kReadOnly));
  CHECK(site->used_bytes("books") == 6);
}

TEST_CASE("the change log keeps what a holder needs, notes and system keys included") {
  TestStore site;
  site->release_changes({});
  const BatchId start = site->last_batch();
  site->hold_changes("events", start);
  const PutVersion identity = site.put_of(".minio.sys", "config/iam/u", {});
  site->commit({.operations = {identity}, .note = "by alice"}).take();
  site.restart();
  const std::vector<CommittedBatch> batches = site->changes(start, 10).take();
  REQUIRE(batches.size() == 1);
  CHECK(batches[0].note == "by alice");
  CHECK(batches[0].changes[0].key == "config/iam/u");
  CHECK(batches[0].changes[0].etag == identity.user.at("etag"));
}

}  // namespace
}  // namespace xlfs
