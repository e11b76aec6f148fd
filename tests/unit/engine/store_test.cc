#include <doctest/doctest.h>

#include <thread>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

std::vector<std::string> keys_of(const ListPage& page) {
  std::vector<std::string> keys;
  for (const ListEntry& entry : page.entries) keys.push_back(entry.key);
  return keys;
}

// Lists in pages of one entry.
std::vector<std::string> page_through(TestStore& site, ListQuery query) {
  std::vector<std::string> keys;
  query.limit = 1;
  for (ListPage page{{}, true}; page.truncated;) {
    page = site->list(query).take();
    if (page.entries.empty()) break;
    const ListEntry& last = page.entries.back();
    keys.push_back(query.after_key = last.key);
    query.after_version = last.version ? std::optional(last.version->id) : std::nullopt;
  }
  return keys;
}

using Names = std::vector<std::string>;

TEST_CASE("objects of any size read back on any set, also without `parity` drives") {
  for (const int drives : {1, 2, 3, 4, 7, 16}) {
    CAPTURE(drives);
    TestStore site({.drives = drives});
    site.make_bucket("books");
    const std::vector<size_t> sizes{0, 1, 4097, 256 * kKiB + 1, kMiB, 2 * kMiB + 3};
    for (const size_t size : sizes)
      site.put("books", concat("k", size), pattern_bytes(size, size)).take();
    const int parity = site->status().parity;
    site.stop();
    for (int i = 0; i < parity; ++i) site.drive(2 * i).vanish();
    site.restart();
    for (const size_t size : sizes) {
      CHECK((site.get("books", concat("k", size)).take() == pattern_bytes(size, size)));
    }
  }
}

TEST_CASE("any range of a part reads right") {
  TestStore site({.drives = 5});
  site.make_bucket("books");
  const std::string bytes = pattern_bytes(3 * kMiB + 11, 1);
  site.put("books", "big", bytes).take();
  std::mt19937_64 random(1);
  for (const bool degraded : {false, true}) {
    if (degraded) site.lose_drives({0, 4});
    const PartPtr part = site->open("books", "big").take()->parts[0];
    for (int i = 0; i < 60; ++i) {
      const size_t offset = random() % bytes.size();
      std::string out(
          std::min<size_t>(random() % (i % 2 == 0 ? 9000 : 2 * kMiB), bytes.size() - offset), 0);
      part->read(offset, out).take();
      CHECK((out == bytes.substr(offset, out.size())));
    }
    std::string past(2, 0);
    CHECK(part->read(bytes.size() - 1, past).is(ErrorCode::kOutOfRange));
  }
}

TEST_CASE("versions keep their order even if the clock goes back") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  const Change first = site.put("books", "a", "one").take();
  site.clock().advance(-std::chrono::hours(1));
  const Change second = site.put("books", "a", "two").take();
  CHECK(unix_ns(second.stamp) == unix_ns(first.stamp) + 1);
  CHECK(second.inode == first.inode);
  const ObjectVersion current = site->stat("books", "a").take();
  CHECK(value_of(current.system, keys::kParent) == first.version.str());
  CHECK(value_of(current.system, keys::kOrigin) == site->deployment_id().str());
  CHECK(value_of(current.system, keys::kBatch) ==
        concat(static_cast<uint64_t>(site->last_batch())));

  const Change marker = site.erase("books", "a").take();
  CHECK(site.get("books", "a").is(ErrorCode::kNotFound));
  CHECK(site.get("books", "a", first.version).take() == "one");
  site.commit(RemoveVersion{"books", "a", marker.version}).take();
  CHECK(site.get("books", "a").take() == "two");
}

TEST_CASE("a key with very many versions keeps them all, and logs none of them again") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  std::vector<VersionId> ids;
  for (int round = 0; round < 8; ++round) {
    Batch batch;
    for (int i = 0; i < 100; ++i) {
      batch.operations.emplace_back(
          site.put_of("books", "a", {site->hold(pattern_bytes(2000, ids.size() + i))}));
    }
    for (const Change& change : site->commit(std::move(batch)).take().changes)
      ids.push_back(change.version);
  }
  const auto log_files = site.drive(0).files(".xlfs.sys/logs/1/commit").size();
  site.put("books", "a", "last").take();
  CHECK(site.drive(0).files(".xlfs.sys/logs/1/commit").size() <= log_files + 1);
  site.cut_power();
  site.restart();
  CHECK(site->versions("books", "a")->size() == 801);
  for (size_t i = 0; i < ids.size(); i += 37)
    CHECK((site.get("books", "a", ids[i]).take() == pattern_bytes(2000, i)));
}

TEST_CASE("a long history that is written beside other keys names the right batches") {
  TestStore site({.background = true});
  site.make_bucket("books", Versioning::kEnabled);
  Batch history;
  for (int i = 0; i < 800; ++i)
    history.operations.emplace_back(
        site.put_of("books", "a", {site->hold(pattern_bytes(2000, i))}));
  site->commit(std::move(history)).take();
  std::map<VersionId, BatchId> made_in;
  std::atomic<uint64_t> others = 0;
  {
    const std::jthread other([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) site.put("books", concat("b", others++), "x").take();
    });
    for (int i = 0; i < 20; ++i) {
      const CommittedBatch batch = site.commit(site.put_of("books", "a", {})).take();
      made_in[batch.changes.front().version] = batch.id;
    }
  }
  site.cut_power();
  site.restart();
  for (const auto& [id, batch] : made_in) {
    CHECK(site->stat("books", "a", id).take().system.at(std::string(keys::kBatch)) ==
          concat(static_cast<uint64_t>(batch)));
  }
  CHECK(site->used_bytes("books") == 800 * 2000 + others);
}

TEST_CASE("a failed precondition fails the whole batch") {
  TestStore site;
  site.make_bucket("books");
  PutVersion guarded = site.put_of("books", "b", {});
  guarded.precondition = [](const ObjectVersion*) {
    return Error{ErrorCode::kPreconditionFailed, "no"};
  };
  CHECK(site->commit({Writer::kClient, {site.put_of("books", "a", {}), guarded}})
            .is(ErrorCode::kPreconditionFailed));
  CHECK(site->stat("books", "a").is(ErrorCode::kNotFound));
}

TEST_CASE("listings are in S3's order, page by page too") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  const Names all{"a", "a-b", "a.b/c", "a/", "a/b", "a/c/d", "a0", "b/"};
  for (const std::string& key : all)
    site.put("books", key, key.ends_with('/') ? "" : pattern_bytes(300 * kKiB, 1)).take();
  site.put("books", "gone/x", "x").take();
  site.erase("books", "gone/x").take();

  CHECK(keys_of(site->list({"books"}).take()) == all);
  CHECK(page_through(site, {"books"}) == all);
  CHECK(page_through(site, {"books", "", "/"}) == Names{"a", "a-b", "a.b/", "a/", "a0", "b/"});
  CHECK(page_through(site, {"books", "a/", "/"}) == Names{"a/", "a/b", "a/c/"});
  CHECK(page_through(site, {"books", "a", "b"}) ==
        Names{"a", "a-b", "a.b", "a/", "a/b", "a/c/d", "a0"});
  CHECK(page_through(site, {.bucket = "books", .prefix = "g", .all_versions = true}) ==
        Names{"gone/x", "gone/x"});
  CHECK(site->list({"books", "../"})->entries.empty());
  CHECK(site->list({"nothing"}).is(ErrorCode::kNoSuchBucket));
}

TEST_CASE("a directory exists while its marker or a descendant lives") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  PutVersion marker = site.put_of("books", "d/", {});
  marker.user.emplace(keys::kMode, "040700");
  const Timestamp made = site.commit(marker).take().changes[0].stamp;
  site.erase("books", "d/").take();
  CHECK_FALSE(site->child("books", "", "d")->is_directory);
  CHECK(site->child("books", "", "d", made)->is_directory);

  site.put("books", "d/e/f", "x").take();
  const Child revived = site->child("books", "", "d").take();
  CHECK(revived.is_directory);
  CHECK(value_of(revived.marker->user, keys::kMode) == "040700");
  site.erase("books", "d/e/f").take();
  CHECK_FALSE(site->child("books", "", "d")->is_directory);
  site.put("books", "d/e/g", "x").take();
  CHECK(site->child("books", "", "d")->is_directory);
}

TEST_CASE("a file, a directory and a child named like a UUID share one name") {
  TestStore site;
  site.make_bucket("books");
  const std::string child = "a/" + Uuid::random().str();
  site.put("books", "a", pattern_bytes(300 * kKiB, 1)).take();
  CHECK_FALSE(site->child("books", "", "a")->is_directory);
  const std::string data = site.drive(0).files("books/a").front().substr(6, 38);
  CHECK(site.put("books", data + "/x", "x").is(ErrorCode::kInvalidName));

  site.put("books", child + "/part.1", "child").take();
  const Child both = site->child("books", "", "a").take();
  CHECK((both.object && both.is_directory));
  site.erase("books", "a").take();
  CHECK(site->heal({}, {})->counts.debris_removed == 0);
  CHECK(site.get("books", child + "/part.1").take() == "child");
  site.erase("books", child + "/part.1").take();
  CHECK(site.drive(0).list("books")->empty());
}

TEST_CASE("keys that the drives cannot hold are refused") {
  TestStore site;
  site.make_bucket("books");
  site.put("books", "k", "x").take();
  site.put("books", "j/xl.meta", "x").take();
  for (const std::string& key :
       Names{"", "/a", "a//b", "../a", "a/.. ", "\u2003./a", "\xff", "x__XLDIR__", "k/xl.meta", "j",
             std::string(250, 'x') + "__XLMORE__", std::string("a\0b", 3)}) {
    CAPTURE(key);
    CHECK(site.put("books", key, "x").is(ErrorCode::kInvalidName));
  }
  for (const std::string& key : Names{"...", " a ", "a\\b\n", "xl.meta", std::string(256, 'x')}) {
    site.put("books", key, key).take();
    CHECK(site->child("books", "", key)->object.has_value());
  }
  for (const char* name : {"ab", "Abc", "a_b", "a..b", "-ab", "1.2.3.4", "minio", ".minio.sys"}) {
    CHECK(site.commit(MakeBucket{name}).is(ErrorCode::kInvalidName));
  }
}

TEST_CASE("an open version outlives its overwrite and its bucket, and then frees its space") {
  TestStore site;
  site.make_bucket("books");
  const std::string bytes = pattern_bytes(2 * kMiB, 1);
  site.put("books", "a", bytes).take();
  site.put("books", "b", bytes).take();
  auto a = site->open("books", "a").take();
  auto b = site->open("books", "b").take();
  site.put("books", "a", "new").take();
  CHECK(site.commit(RemoveBucket{"books"}).is(ErrorCode::kNotEmpty));
  site.commit(RemoveBucket{"books", true}).take();
  site.make_bucket("books");
  site->maintain().take();
  CHECK((read_all(*a).take() == bytes));
  site.commit(site.put_of("books", "c", b->parts)).take();
  a = b = nullptr;
  site->maintain().take();
  CHECK(site.drive(0).files(".xlfs.sys/trash").empty());
  CHECK((site.get("books", "c").take() == bytes));
}

TEST_CASE("parts are shared, keep their ids, and zeros take one file") {
  TestStore site;
  site.make_bucket("books");
  site.drive(1).limit_links(20);
  const PartPtr data = site.part(pattern_bytes(2 * kMiB, 1)).take();
  std::vector<PartPtr> parts(30, site->zeros(kMiB + 1));
  parts[3] = parts[7] = data;
  parts.push_back(site->hold("end"));
  site.commit(site.put_of("books", "a", parts)).take();
  const uint64_t used = site.drive(0).used_bytes();
  CHECK(used < 2 * kMiB);

  PutVersion copy = site.put_of("books", "b", {});
  copy.same_bytes_as = site->open("books", "a").take();
  site.commit(copy).take();
  CHECK(site.drive(0).used_bytes() < used + 100 * kKiB);
  const auto opened = site->open("books", "b").take();
  CHECK(opened->version.parts[7].id == data->id());
  CHECK(opened->version.parts[8].id.is_nil());
  CHECK(site->restage(opened->parts[3]).take()->id() == data->id());
  CHECK((read_all(*opened).take() == site.get("books", "a").take()));
  CHECK(site->heal({.deep = true}, {})->counts.keys_healed == 0);
  CHECK_FALSE(site->hold("not zeros", PartId())->id().is_nil());
}

TEST_CASE("staged parts come back after a power cut, and the rest are swept") {
  TestStore site;
  site.make_bucket("books");
  const std::string bytes = pattern_bytes(2 * kMiB + 5, 1);
  std::string reference;
  {
    const auto writer = site->stage({}).take();
    writer->append(bytes).take();
    const PartPtr start = writer->written();
    site->flush_parts({&start, 1}).take();
    reference = start->reference();
    site->flush_parts(std::array{site.part(bytes).take()}).take();
  }
  site.cut_power();
  site.restart();
  site->maintain().take();
  CHECK(site.drive(0).files(".xlfs.sys/staged").size() == 2);
  const PartPtr part = site->recover_part(reference, false).take();
  site->discard_unrecovered_parts();
  site->maintain().take();
  CHECK(site.drive(0).files(".xlfs.sys/staged").size() == 1);
  site.commit(site.put_of("books", "a", {part})).take();
  CHECK((site.get("books", "a").take() == bytes.substr(0, 2 * kMiB)));
  CHECK(site->recover_part("junk", true).is(ErrorCode::kCorrupt));
}

TEST_CASE("private state and bucket settings survive a power cut") {
  TestStore site;
  site.make_bucket("books");
  site.commit(SetBucketSetting{"books", "PolicyConfigJSON", {"{}", from_unix_ns(5)}}).take();
  CHECK(site->load_state("cursor").is(ErrorCode::kNotFound));
  site->save_state("cursor", "42").take();
  site->commit({.journal_mark = 7}).take();
  site.cut_power();
  site.restart();
  CHECK(site->load_state("cursor").take() == "42");
  CHECK(site->journal_mark() == 7);
  CHECK(site->bucket("books")->settings.at("PolicyConfigJSON").updated_at ==
        site->bucket("books")->created_at + std::chrono::nanoseconds(1));
  CHECK(site->buckets()->size() == 1);
}

}  // namespace
}  // namespace xlfs
