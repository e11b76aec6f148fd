#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/crypto/key_ring.h"
#include "engine/crypto/primitives.h"
#include "engine/patch/patch_codec.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

constexpr const char* kUploadedPart = "xlfs/uploads/id/00001";

MasterKey new_key_alone() {
  return test_key(2, "new");
}

MasterKey new_key_after(MasterKey retired) {
  MasterKey key = new_key_alone();
  key.retired = {std::move(retired)};
  return key;
}

// A store with one of each thing that the master key seals.
struct SealedThings {
  explicit SealedThings(TestStore& its_site) : site(its_site) {}

  void make() {
    site.make_bucket("vault", Versioning::kEnabled);
    site.put("vault", "deleted", "first").take();
    site.put("vault", "deleted", "second").take();
    site.erase("vault", "deleted").take();
    PutVersion shadow =
        site.put_of("vault", concat(keys::kKeptPrefix, "shadow"), {site->hold("kept")});
    shadow.encrypt = true;
    site.commit(std::move(shadow)).take();
    for (const char* etag :
         {"0123456789abcdef0123456789abcdef", "fedcba9876543210fedcba9876543210"}) {
      PutVersion marker = site.put_of("vault", "directory/", {});
      marker.user["etag"] = etag;
      marker.encrypt = true;
      site.commit(std::move(marker)).take();
    }
    // Where versioning is off, the version below a patch stays only as a support.
    site.make_bucket("flat");
    site.put("flat", "patched", base).take();
    const auto old = site->open("flat", "patched").take();
    Slices slices;
    append_slice(slices, {0, base.size(), std::make_shared<BasePart>(content_of(old->version))});
    append_slice(slices, {0, 4, site->hold("tail")});
    EncodedPatch patch = encode_patch(slices);
    PutVersion put = site.put_of("flat", "patched", std::move(patch.parts));
    put.content = {Uuid::random()};
    put.patch = {base.size() + 4, base.size() + 4, std::move(patch.bases), {old}};
    site.commit(std::move(put)).take();

    site.put(system, "config/document", site->seal_document("config/document", "{}")).take();
    PutVersion part = site.put_of(system, kUploadedPart, {site->hold("uploaded")});
    part.encrypt = true;
    part.system.emplace(keys::kUploadRecord, site->encrypt_record("record").take());
    site.commit(std::move(part)).take();
  }

  void check() {
    const std::vector<ObjectVersion> versions = site->versions("vault", "deleted").take();
    REQUIRE(versions.size() == 3);
    CHECK(site.get("vault", "deleted", versions[1].id).take() == "second");
    CHECK(site.get("vault", "deleted", versions[2].id).take() == "first");
    CHECK(site.get("vault", concat(keys::kKeptPrefix, "shadow")).take() == "kept");
    CHECK(site->versions("vault", "directory/")->at(1).user.at("etag") ==
          "0123456789abcdef0123456789abcdef");
    CHECK((site.get("flat", "patched").take() == base + "tail"));
    CHECK(
        site->open_document("config/document", site.get(system, "config/document").take()).take() ==
        "{}");
    CHECK(site.get(system, kUploadedPart).take() == "uploaded");
    const Metadata part = site->stat(system, kUploadedPart)->system;
    CHECK(site->decrypt_record(value_of(part, keys::kUploadRecord)).take() == "record");
  }

  TestStore& site;
  const std::string system{keys::kSystemBucket};
  const std::string base = pattern_bytes(300 * kKiB, 1);
};

void restart_with(TestStore& site, MasterKey key) {
  site.options().master_key = std::move(key);
  site.restart();
}

std::map<std::string, std::string> part_files_of(TestStore& site) {
  std::map<std::string, std::string> files;
  for (const std::string& path : site.drive(0).files("flat")) {
    if (path.find("/part.") != path.npos) files[path] = site.drive(0).contents(path);
  }
  return files;
}

TEST_CASE("retired keys follow the master key in a list, and no refusal quotes one") {
  const std::string a = crypto::to_base64(pattern_bytes(32, 1));
  const std::string b = crypto::to_base64(pattern_bytes(32, 2));
  for (const char* between : {",", ", ", "\n", "\r\n\n"}) {
    const MasterKey key = parse_master_key(concat("new:", a, between, "old:", b, '\n')).take();
    CHECK(key.id == "new");
    REQUIRE(key.retired.size() == 1);
    CHECK(key.retired[0].id == "old");
    CHECK((key.retired[0].secret == pattern_bytes(32, 2)));
  }
  for (const std::string& text : {concat("same:", a, ",same:", b), concat("new:", a, ',', b),
                                  concat(a, ",old:", b), concat(a, "\nold:", b)}) {
    const auto key = parse_master_key(text);
    REQUIRE(key.is(ErrorCode::kInvalidArgument));
    CHECK(key.error().message.find(a) == std::string::npos);
    CHECK(key.error().message.find(b) == std::string::npos);
  }
}

TEST_CASE("a rotation seals all again, and touches no part, version or change log") {
  TestStore site({.encrypts = true});
  SealedThings things(site);
  things.make();
  restart_with(site, new_key_after(test_key()));
  things.check();
  const auto parts = part_files_of(site);
  const ObjectVersion before = site->stat("flat", "patched").take();
  const BatchId last = site->last_batch();

  CHECK(site->reseal({})->resealed == 6);
  const ResealReport again = site->reseal({}).take();
  CHECK(again.resealed + again.stuck == 0);
  CHECK(site->changes(last, 100)->empty());

  restart_with(site, new_key_alone());
  things.check();
  CHECK(parts.size() == 2);
  CHECK((part_files_of(site) == parts));
  const ObjectVersion after = site->stat("flat", "patched").take();
  CHECK((after.stamp == before.stamp && after.user == before.user));

  site.stop();
  site.options().master_key = test_key(3, "new");
  CHECK(site.start().is(ErrorCode::kInvalidArgument));
}

TEST_CASE("a rotation with a mistyped old key says what it cannot seal, and loses nothing") {
  TestStore site({.encrypts = true});
  SealedThings things(site);
  things.make();
  restart_with(site, new_key_after(test_key(3)));
  const ResealReport report = site->reseal({}).take();
  CHECK(report.resealed == 0);
  CHECK(report.stuck == 6);
  CHECK(report.first_stuck.find("master key 'key'") != std::string::npos);
  restart_with(site, new_key_after(test_key()));
  things.check();
}

TEST_CASE("a rotation is held up by a key whose metadata cannot be read") {
  TestStore site({.encrypts = true});
  SealedThings(site).make();
  site.stop();
  for (int i = 0; i < 4; ++i) site.drive(i).flip_bit("vault/deleted/xl.meta", 40);
  restart_with(site, new_key_after(test_key()));
  const ResealReport report = site->reseal({}).take();
  CHECK(report.stuck == 1);
  CHECK(report.first_stuck.starts_with("vault/deleted"));
}

TEST_CASE("a power cut during a rotation loses nothing, and the next pass ends it") {
  TestStore origin({.encrypts = true});
  SealedThings(origin).make();
  origin.stop();

  uint64_t point = 0;
  for (bool was_cut = true; was_cut; point += 5) {
    CAPTURE(point);
    TestStore site({.seed = point, .encrypts = true});
    site.kill();
    for (int i = 0; i < 4; ++i) site.drive(i).replace(origin.drive(i).snapshot());
    restart_with(site, new_key_after(test_key()));
    site.power().fail_after(point);
    std::ignore = site->reseal({});
    was_cut = site.power().has_failed();
    site.cut_power();
    site.restart();
    SealedThings(site).check();
    CHECK(site->reseal({})->stuck == 0);
    site.cut_power();
    restart_with(site, new_key_alone());
    SealedThings(site).check();
  }
  CHECK(point > 50);
}

}  // namespace
}  // namespace xlfs
