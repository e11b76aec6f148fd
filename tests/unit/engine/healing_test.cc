// The scrub, and mending what parity cannot rebuild.

#include <doctest/doctest.h>

#include "engine/base/digest.h"
#include "engine/scan/scrubber.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

constexpr std::chrono::milliseconds kMonth = 30 * 24h;
// It lies among the entries of any xl.meta, and past the first entry's id and time.
constexpr uint64_t kInTheEntries = 150;

const std::string kThreeBlocks = pattern_bytes(2 * kMiB + 9, 7);

void rot(TestStore& site, const std::vector<int>& drives, const std::string& directory,
         std::string_view name, uint64_t offset) {
  for (const int drive : drives)
    site.drive(drive).flip_bit(site.drive(drive).file_named(directory, name), offset);
}

HealCounts heal_deeply(TestStore& site) {
  return site->heal({.deep = true}, {}).take().counts;
}

// Stands for a peer that has the same bytes for every version.
struct FakePeer : CopySource, HistorySource {
  FakePeer(TestStore& test_site, std::string copy) : site(test_site), bytes(std::move(copy)) {
    site->set_repair_sources({{this}, this});
  }
  ~FakePeer() override { site->set_repair_sources({}); }

  std::vector<OutsideCopy> find_copies(const std::string&, const std::string&,
                                       const ObjectVersion&) override {
    const auto read = [this](uint64_t offset, std::span<char> out) {
      sent_bytes += bytes.copy(out.data(), out.size(), offset);
      return Result<void>();
    };
    return {{"the peer", is_trusted, digest, read}};
  }
  std::optional<OutsideHistory> find_history(const std::string&, const std::string&) override {
    return history;
  }

  TestStore& site;
  std::string bytes;
  bool is_trusted = true;
  std::string digest;
  std::optional<OutsideHistory> history;
  uint64_t sent_bytes = 0;
};

// As the mount stores a large file: its ETag is no digest.
VersionId put_with_opaque_etag(TestStore& site, const std::string& key,
                               const std::vector<std::string>& parts) {
  std::vector<PartPtr> staged;
  staged.reserve(parts.size());
  for (const std::string& bytes : parts) staged.push_back(site.part(bytes).take());
  PutVersion put = site.put_of("books", key, staged);
  set_value(put.user, keys::kEtag, "0123-1");
  return site.commit(std::move(put)).take().changes.front().version;
}

TEST_CASE("a scrub mends parity, inline shards, markers, records and the system bucket") {
  TestStore site;
  site.make_bucket("books");
  site.put("books", "large", kThreeBlocks).take();
  for (const char* key : {"inline", "folder/", ".xlfs.sys/kept/old", "torn"})
    site.put("books", key, pattern_bytes(key == std::string("folder/") ? 0 : 5000, 1)).take();
  site->save_state("note", "remember").take();
  site->maintain().take();
  const int drive = 3;
  const std::vector<std::string> files = site.drive(drive).files();
  std::map<std::string, std::string> sound;
  for (const std::string& path : files) {
    if (path.starts_with(".xlfs.sys/") || !(path.ends_with("xl.meta") || path.ends_with("part.1")))
      continue;
    sound[path] = site.drive(drive).contents(path);
    // A marker has no inline shard, so its entry is hit instead.
    const bool is_marker = path.find("__XLDIR__") != std::string::npos;
    site.drive(drive).flip_bit(path, is_marker ? 100 : sound[path].size() - 2);
  }
  REQUIRE(sound.size() >= 8);

  Scrubber scrubber(site.store(), site.clock(), site.logger(), kMonth);
  scrubber.run_due().take();
  CHECK_FALSE(scrubber.status().last);
  site.clock().advance(1h);
  scrubber.run_due().take();
  for (const auto& file : sound)
    CHECK_MESSAGE((site.drive(drive).contents(file.first) == file.second), file.first);
  const ScrubPass first = scrubber.status().last.value();
  CHECK(first.counts.keys_healed == sound.size() - 1);
  CHECK(site->status().drives[drive].bad_checksums == sound.size());
  CHECK(site->status().drives[0].bad_checksums == 0);
  CHECK(site.drive(0).bytes_read_direct() > kThreeBlocks.size() / 2);

  site.clock().advance(kMonth - 1h);
  scrubber.run_due().take();
  CHECK(scrubber.status().last->started_at == first.started_at);
  CHECK_FALSE(scrubber.status().is_overdue);
  site.clock().advance(kMonth);
  CHECK(scrubber.status().is_overdue);
  scrubber.run_due().take();
  CHECK_FALSE(scrubber.status().is_overdue);
  CHECK(scrubber.status().last->counts.keys_healed == 0);
}

TEST_CASE("a scrub keeps to its rate, reads shared parts once, and resumes within a file") {
  TestStore site;
  site.make_bucket("books");
  put_with_opaque_etag(site, "a", {kThreeBlocks, kThreeBlocks, kThreeBlocks});
  site.clock().advance(1h);
  const auto count_reads = [&site](std::map<std::string, int>& reads, Scrubber* to_stop) {
    site.drive(0).set_fault([&reads, to_stop](FaultyDrive::Call, const std::string& path) {
      // Each file is examined once before it is read.
      const std::string name = path.substr(path.rfind('/') + 1);
      if (++reads[name] == 2 && name == "part.2" && to_stop != nullptr) to_stop->request_stop();
      return 0;
    });
  };
  std::map<std::string, int> before;
  {
    Scrubber stopped(site.store(), site.clock(), site.logger(), kMonth);
    count_reads(before, &stopped);
    CHECK(stopped.run_due().is(ErrorCode::kUnavailable));
    site.drive(0).set_fault({});
  }
  site.cut_power();
  site.restart();

  Scrubber scrubber(site.store(), site.clock(), site.logger(), kMonth);
  CHECK(scrubber.status().running);
  std::map<std::string, int> after;
  count_reads(after, nullptr);
  const SteadyTime began = steady_now();
  scrubber.run_due().take();
  // Two parts are 8 MiB with their parity, and the least rate is 16 MiB/s.
  CHECK(steady_now() - began > 400ms);
  site.drive(0).set_fault({});
  CHECK(before["part.1"] == 2);
  CHECK(after["part.1"] == 1);
  CHECK(after["part.2"] == 2);
  CHECK(after["part.3"] == 2);

  const uint64_t alone = heal_deeply(site).bytes_checked;
  site.commit(site.put_of("books", "copy", site->open("books", "a").take()->parts)).take();
  CHECK(heal_deeply(site).bytes_checked < alone + kMiB);
}

TEST_CASE("what a scrub cannot mend stays known after a restart, until a source has it") {
  TestStore site;
  site.make_bucket("books");
  site.put("books", "a", kThreeBlocks).take();
  site->maintain().take();
  rot(site, {0, 1, 2}, "books/a", "part.1", 100);
  site.clock().advance(1h);
  Scrubber(site.store(), site.clock(), site.logger(), kMonth).run_due().take();
  site.restart();
  Scrubber scrubber(site.store(), site.clock(), site.logger(), kMonth);
  CHECK(scrubber.status().versions_lost == 1);
  const FakePeer peer(site, kThreeBlocks);
  scrubber.run_due().take();
  CHECK(scrubber.status().versions_lost == 0);
  CHECK((site.get("books", "a").take() == kThreeBlocks));
}

TEST_CASE("only the lost part is fetched, into the same version, and no change is logged") {
  bool encrypts = false;
  SUBCASE("plain") {}
  SUBCASE("encrypted") {
    encrypts = true;
  }
  TestStore site({.encrypts = encrypts});
  site.make_bucket("books", Versioning::kEnabled);
  const std::string second = pattern_bytes(kMiB + 3, 8);
  put_with_opaque_etag(site, "a", {kThreeBlocks, second});
  site->maintain().take();
  const ObjectVersion old = site->stat("books", "a").take();
  const BatchId last = site->last_batch();
  rot(site, {0, 1, 2, 3}, "books/a", "part.2", 100);
  CHECK(site.get("books", "a").is(ErrorCode::kCorrupt));
  {
    const FakePeer peer(site, kThreeBlocks + second);
    CHECK(site->repair().mend_bytes("books", "a", old.id, old.stamp, kThreeBlocks.size(), 1));
    CHECK(peer.sent_bytes == second.size());
  }
  for (const CommittedBatch& batch : site->changes(last, 100).take()) CHECK(batch.changes.empty());
  site.cut_power();
  site.lose_drives({0, 3});
  site.restart();
  CHECK((site.get("books", "a").take() == kThreeBlocks + second));
  const auto versions = site->versions("books", "a").take();
  REQUIRE(versions.size() == 1);
  CHECK(versions[0].id == old.id);
  CHECK(versions[0].stamp == old.stamp);
  CHECK(versions[0].user == old.user);
  CHECK(content_of(versions[0]) == content_of(old));
  CHECK(is_encrypted(versions[0]) == encrypts);
  if (encrypts) CHECK_FALSE(site.drives_hold(second.substr(0, 64)));
}

TEST_CASE("a copy with other bytes, or one that nothing can verify, is never stored") {
  TestStore site;
  site.make_bucket("books");
  put_with_opaque_etag(site, "a", {kThreeBlocks});
  FakePeer peer(site, kThreeBlocks);
  std::vector<int> drives{0, 1, 2, 3};
  bool ruins_checksums = false;
  SUBCASE("a block that is left differs") {
    peer.bytes[kMiB + 5] ^= 1;
  }
  SUBCASE("a shard that is left differs") {
    for (const uint64_t at : {uint64_t{5}, kMiB / 2 + 6}) peer.bytes[at] ^= 1;
    drives.pop_back();
  }
  SUBCASE("the ETag differs") {
    PutVersion put = site.put_of("books", "a", {site.part(kThreeBlocks).take()});
    set_value(put.user, keys::kEtag, to_hex(md5(kThreeBlocks)));
    site.commit(std::move(put)).take();
    peer.bytes[5] ^= 1;
  }
  SUBCASE("its own digest differs") {
    peer.digest = sha256(kThreeBlocks);
    peer.bytes[5] ^= 1;
  }
  SUBCASE("it is not trusted, and no checksum is left") {
    peer.is_trusted = false;
    ruins_checksums = true;
  }
  site->maintain().take();
  rot(site, drives, "books/a", "part.1", 100);
  if (ruins_checksums) rot(site, drives, "books/a", "part.1", 1);
  CHECK(heal_deeply(site).versions_lost == 1);
  CHECK(peer.sent_bytes > 0);
  CHECK(site.get("books", "a").is(ErrorCode::kCorrupt));

  peer.bytes = kThreeBlocks;
  peer.is_trusted = ruins_checksums;
  const HealCounts counts = heal_deeply(site);
  CHECK(counts.versions_fetched == 1);
  CHECK(counts.versions_lost == 0);
  CHECK((site.get("books", "a").take() == kThreeBlocks));
}

TEST_CASE("copies of xl.meta that are all damaged, each in another place, mend each other") {
  TestStore site;
  site.make_bucket("books");
  site.put("books", "a", "inline bytes").take();
  site->maintain().take();
  const std::string sound = site.drive(1).contents("books/a/xl.meta");
  const std::array<uint64_t, 4> offsets{2, 11, kInTheEntries, 30};
  for (int drive = 0; drive < 4; ++drive) rot(site, {drive}, "books/a", "xl.meta", offsets[drive]);
  CHECK(site.get("books", "a").is(ErrorCode::kCorrupt));
  CHECK(site->repair().mend_key("books", "a"));
  CHECK(site.get("books", "a").take() == "inline bytes");
  CHECK(site.drive(1).contents("books/a/xl.meta") == sound);
  CHECK(heal_deeply(site).keys_healed == 0);
}

TEST_CASE("lost metadata comes from a peer only if the peer has the key's last change") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  for (int i = 0; i < 2; ++i) site.put("books", "a", "same bytes").take();
  site->maintain().take();
  const std::vector<ObjectVersion> versions = site->versions("books", "a").take();
  const uint64_t used_bytes = site->used_bytes("books");
  FakePeer peer(site, "same bytes");
  peer.history = {"the peer", {{versions[1]}}};
  SUBCASE("the remains name a newer version") {
    rot(site, {0, 1, 2, 3}, "books/a", "xl.meta", kInTheEntries);
    peer.history->is_complete = true;
    CHECK_FALSE(site->repair().mend_key("books", "a"));
    peer.history = {"the peer", {{versions[0]}, {versions[1]}}, false};
  }
  SUBCASE("the remains say nothing") {
    rot(site, {0, 1, 2, 3}, "books/a", "xl.meta", 0);
    peer.history = {"the peer", {{versions[0]}, {versions[1]}}, false};
    CHECK_FALSE(site->repair().mend_key("books", "a"));
    peer.history->is_complete = true;
  }
  CHECK(site->repair().mend_key("books", "a"));
  CHECK(site->stat("books", "a")->id == versions[0].id);
  CHECK(site.get("books", "a", versions[1].id).take() == "same bytes");
  CHECK(site->used_bytes("books") == used_bytes);
  CHECK(site.drive(0).files(".xlfs.sys/set-aside").size() == 1);
}

}  // namespace
}  // namespace xlfs
