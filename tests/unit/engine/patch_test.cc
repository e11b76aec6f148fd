#include <doctest/doctest.h>

#include <random>

#include "engine/drive/drive_paths.h"
#include "engine/past/thinning.h"
#include "engine/patch/difference.h"
#include "engine/patch/patch_codec.h"
#include "engine/scan/purge.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

constexpr const char* kBooks = "books";

// Overwrites some bytes of a key's current version, as a patch. `whole` is changed to match.
Result<void> overwrite(TestStore& site, const std::string& key, std::string& whole, uint64_t offset,
                       const std::string& bytes) {
  const auto old = XLFS_TRY(site->open(kBooks, key));
  const PartPtr base = std::make_shared<BasePart>(content_of(old->version));
  const uint64_t end = offset + bytes.size();
  Slices slices;
  append_slice(slices, {0, offset, base, 0});
  append_slice(slices, {0, bytes.size(), site->hold(bytes)});
  append_slice(slices, {0, whole.size() - end, base, end});
  EncodedPatch patch = encode_patch(slices);
  PutVersion put = site.put_of(kBooks, key, std::move(patch.parts));
  put.content = {Uuid::random()};
  set_value(put.user, keys::kEtag, etag_of_patch(put.content));
  put.patch = {whole.size(), whole.size(), std::move(patch.bases), {old}};
  XLFS_TRY(site.commit(std::move(put)));
  whole.replace(offset, bytes.size(), bytes);
  return {};
}

// Stores a file and `count` patches to it, and gives each state, newest first.
std::vector<std::string> store_patched(TestStore& site, const std::string& key, size_t size,
                                       int count) {
  std::string whole = pattern_bytes(size, size);
  site.put(kBooks, key, whole).take();
  std::vector<std::string> states{whole};
  for (int i = 1; i <= count; ++i) {
    overwrite(site, key, whole, i * 9001 % (size - 500), pattern_bytes(500, i)).take();
    states.insert(states.begin(), whole);
  }
  return states;
}

bool has_states(TestStore& site, const std::string& key, const std::vector<std::string>& states) {
  const std::vector<ObjectVersion> versions = site->versions(kBooks, key).take();
  return std::equal(versions.begin(), versions.end(), states.begin(), states.end(),
                    [&](const ObjectVersion& version, const std::string& bytes) {
                      return site.get(kBooks, key, version.id).take() == bytes;
                    });
}

uint64_t bytes_of_key(TestStore& site, const std::string& key) {
  uint64_t bytes = 0;
  for (const std::string& path : site.drive(0).files(concat(kBooks, '/', key)))
    bytes += site.drive(0).contents(path).size();
  return bytes;
}

void cut_every_write_of_a_fold(size_t size, int patches, Versioning versioning, bool encrypts) {
  TestStore origin({.encrypts = encrypts});
  origin.make_bucket(kBooks, versioning);
  std::vector<std::string> states = store_patched(origin, "k", size, patches);
  if (versioning == Versioning::kOff) states.resize(1);
  origin.stop();

  uint64_t point = 0;
  for (bool was_cut = true; was_cut; ++point) {
    CAPTURE(point);
    TestStore site({.seed = point, .encrypts = encrypts});
    site.kill();
    for (int i = 0; i < 4; ++i) site.drive(i).replace(origin.drive(i).snapshot());
    site.start().take();
    REQUIRE(site->status().unfolded.files == 1);
    site.power().fail_after(point);
    // The first merges, and the last deletes what the fold has replaced.
    std::ignore = site->maintain();
    std::ignore = site->fold_all({});
    std::ignore = site->maintain();
    was_cut = site.power().has_failed();
    site.cut_power();
    if (point % 2 == 0) site.lose_drives({static_cast<int>(point / 2 % 3), 3});
    site.restart();
    REQUIRE(has_states(site, "k", states));
    const bool is_patched = site->stat(kBooks, "k")->patch.has_value();
    CHECK((was_cut || !is_patched));
    if (point % 2 == 0) continue;
    CHECK(site->status().unfolded.files == (is_patched ? 1 : 0));
    const HealCounts counts = site->heal({.deep = true}, {})->counts;
    CHECK(counts.keys_healed + counts.versions_lost == 0);
  }
  CHECK(point > 50);
}

TEST_CASE("a power cut at any write of a merge or a fold loses nothing") {
  cut_every_write_of_a_fold(100 * kKiB, 9, Versioning::kOff, false);
  cut_every_write_of_a_fold(kMiB + 1, 1, Versioning::kEnabled, true);
}

TEST_CASE("a patch takes the space of its own bytes, and heals like any version") {
  for (const bool encrypts : {false, true}) {
    TestStore site({.encrypts = encrypts});
    site.make_bucket(kBooks, Versioning::kEnabled);
    const std::vector<std::string> states = store_patched(site, "k", 2 * kMiB, 5);
    CHECK(bytes_of_key(site, "k") < kMiB + 16 * kKiB);
    CHECK(site.drives_hold(pattern_bytes(500, 5).substr(0, 100)) == !encrypts);
    CHECK(site->used_bytes(kBooks) == 6 * 2 * kMiB);

    site.stop();
    for (const int i : {0, 1}) site.drive(i).replace();
    site.start().take();
    CHECK(site->heal({.deep = true}, {})->unhealed_drives.empty());
    site.lose_drives({2, 3});
    CHECK(has_states(site, "k", states));
  }
}

TEST_CASE("after MinIO has run, a stop folds the patches that only the old log tells of") {
  for (const bool was_flushed : {false, true}) {
    TestStore site;
    site.make_bucket(kBooks);
    const std::string newest = store_patched(site, "k", 2 * kMiB, 3).front();
    if (was_flushed) site->flush().take();
    site.kill();
    for (int i = 0; i < 4; ++i) site.drive(i).erase(paths::kSentinel);
    site.restart();
    REQUIRE(site->set_aside_changes().take().has_value());
    site->fold_all({}).take();
    CHECK(!site->stat(kBooks, "k")->patch);
    CHECK((site.get(kBooks, "k").take() == newest));
  }
}

TEST_CASE("a fold changes nothing that a client sees of a version") {
  TestStore site;
  site.make_bucket(kBooks, Versioning::kEnabled);
  const std::vector<std::string> states = store_patched(site, "k", 2 * kMiB, 3);
  const auto before = site->open(kBooks, "k").take();
  site->fold_all({}).take();
  site->maintain().take();
  const ObjectVersion after = site->stat(kBooks, "k").take();
  CHECK((before->version.patch && !after.patch));
  CHECK((after.id == before->version.id && after.stamp == before->version.stamp));
  CHECK((after.user == before->version.user && after.system == before->version.system));
  CHECK(has_states(site, "k", states));
  CHECK((read_all(*before).take() == states[0]));
}

TEST_CASE("a patch keeps the removed versions that it needs, and they go with it") {
  TestStore site;
  site.make_bucket(kBooks, Versioning::kEnabled);
  const std::vector<std::string> states = store_patched(site, "k", 2 * kMiB, 3);
  const std::vector<ObjectVersion> versions = site->versions(kBooks, "k").take();
  for (const size_t i : {3, 1, 2}) site.commit(RemoveVersion{kBooks, "k", versions[i].id}).take();
  CHECK(has_states(site, "k", {states[0]}));
  CHECK(site.get(kBooks, "k", versions[3].id).is(ErrorCode::kNoSuchVersion));
  CHECK(site->used_bytes(kBooks) == 2 * kMiB);

  PutVersion copy = site.put_of(kBooks, "copy", {});
  copy.same_bytes_as = site->open(kBooks, "k").take();
  site.commit(std::move(copy)).take();
  site.commit(RemoveVersion{kBooks, "k", versions[0].id}).take();
  site.cut_power();
  site.restart();
  CHECK(site.drive(0).files("books/k").empty());
  CHECK(has_states(site, "copy", {states[0]}));
}

TEST_CASE("a purge leaves none of the bytes that a patch has overwritten") {
  TestStore site({.drives = 1});
  site.make_bucket(kBooks, Versioning::kEnabled);
  std::string whole = pattern_bytes(2 * kMiB, 1);
  const std::string secret = whole.substr(5000, 64);
  site.put(kBooks, "k", whole).take();
  overwrite(site, "k", whole, 5000, std::string(64, '*')).take();
  REQUIRE(site.drives_hold(secret));
  CHECK(purge(site.store(), site.clock(), {kBooks, "k"}, 0s)->versions == 1);
  site->maintain().take();
  CHECK(!site.drives_hold(secret));
  CHECK(has_states(site, "k", {whole}));
}

TEST_CASE("a file keeps few layers however often it is patched, and is folded once it is quiet") {
  TestStore site;
  site.make_bucket(kBooks);
  std::string whole = store_patched(site, "k", 4 * kMiB, 0)[0];
  for (uint64_t i = 0; i < 100; ++i) {
    overwrite(site, "k", whole, i * 40'000, pattern_bytes(300, i)).take();
    if (i % 4 == 0) site->maintain().take();
    REQUIRE(site->open(kBooks, "k").take()->layers.size() < 16);
  }
  site->maintain().take();
  CHECK(site->status().unfolded.files == 1);
  site.clock().advance(61min);
  site->maintain().take();
  CHECK(site->status().unfolded.bytes == 0);
  CHECK(has_states(site, "k", {whole}));
}

TEST_CASE("a patch whose base is damaged gives an error, never other bytes") {
  TestStore site({.drives = 1});
  site.make_bucket(kBooks);
  store_patched(site, "k", 2 * kMiB, 1);
  site.restart();
  for (const std::string& path : site.drive(0).files("books/k")) {
    if (site.drive(0).contents(path).size() > kMiB) site.drive(0).flip_bit(path, 100);
  }
  CHECK(site.get(kBooks, "k").is(ErrorCode::kCorrupt));
  CHECK(site->fold_all({}).is(ErrorCode::kCorrupt));
  CHECK(site->heal({.deep = true}, {})->counts.versions_lost > 0);
}

TEST_CASE("the difference of two files gives the new one back, and is small if they are alike") {
  const auto open_of = [](const std::string& bytes) {
    const PartPtr part = std::make_shared<MemoryPart>(std::make_shared<const std::string>(bytes),
                                                      PartId{Uuid::random()});
    return OpenVersion{.version = {.size_bytes = bytes.size(), .content = {Uuid::random()}},
                       .parts = {part}};
  };
  std::mt19937_64 random(1);
  for (int round = 0; round < 30; ++round) {
    CAPTURE(round);
    const std::string before = pattern_bytes(kMiB + random() % kMiB, round);
    std::string after = before;
    for (int edit = 0; edit < 2; ++edit) {
      after.replace(random() % after.size(), random() % 5000,
                    pattern_bytes(random() % 5000, random()));
    }
    const OpenVersion old = open_of(before);
    const Slices shared = share_equal_bytes(whole_slices(open_of(after).parts), old).take();
    CHECK(new_bytes_in(shared) < 100 * kKiB);
    const EncodedPatch patch = encode_patch(shared);
    const Slices slices = resolve_bases(decode_patch(patch.parts, patch.bases, after.size()).take(),
                                        {{old.version.content, whole_slices(old.parts)}})
                              .take();
    std::string found(after.size(), '\0');
    read_slices(slices, 0, found).take();
    CHECK((found == after));
  }
}

TEST_CASE("a checkpoint is kept for as long as the roundest moment that it shows") {
  const Timestamp hour = from_unix_ns(0) + 1000h;
  CHECK(!thinning_time(hour + 100ms, hour + 1s));
  CHECK(thinning_time(hour + 100ms, hour + 1100ms) == hour + 1s + 10min);
  CHECK(thinning_time(hour + 59s, hour + 61s) == hour + 1min + 24h);
  CHECK(thinning_time(hour, hour + 1ns) == Timestamp::max());
}

}  // namespace
}  // namespace xlfs
