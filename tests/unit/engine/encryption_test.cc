#include <doctest/doctest.h>

#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/base/text.h"
#include "engine/crypto/dare.h"
#include "engine/crypto/key_ring.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

class EncryptedStore {
 protected:
  EncryptedStore() { site.make_bucket("vault", Versioning::kEnabled); }

  PartPtr stage(std::string_view bytes, StageOptions options) {
    options.encrypt = true;
    const auto writer = site->stage(options).take();
    writer->append(bytes).take();
    return writer->finish().take();
  }
  // Of the part files on one drive, counting those that versions share once.
  size_t distinct_part_files() {
    std::set<uint64_t> inodes;
    for (const std::string& path : site.drive(0).files()) {
      if (path.find("/part.") == path.npos || path.starts_with(".xlfs.sys")) continue;
      inodes.insert(site.drive(0).stat(path, Drive::Wait::kAllowed).take().inode);
    }
    return inodes.size();
  }
  void move(const std::string& from, const std::string& to) {
    PutVersion put = site.put_of("vault", to, {});
    put.same_bytes_as = site->open("vault", from).take();
    put.user = put.same_bytes_as->version.user;
    put.encrypt = site->can_encrypt();
    site->commit({Writer::kMount, {put}}).take();
  }

  TestStore site{{.encrypts = true}};
};

TEST_CASE("a stream opens only whole, in order and with its own key") {
  const std::string key = pattern_bytes(32, 1);
  const std::string plain = pattern_bytes(2 * dare::kPlainBytes + 9, 2);
  const std::string stored = dare::seal_all(key, plain);
  CHECK(stored.size() == dare::stored_size(plain.size()));
  CHECK((dare::open_all(key, stored) == plain));
  CHECK((dare::seal_all(key, plain).substr(0, 64) != stored.substr(0, 64)));

  const std::string first = stored.substr(0, dare::kPackageBytes);
  const std::string second = stored.substr(dare::kPackageBytes, dare::kPackageBytes);
  CHECK(!dare::open_all(pattern_bytes(32, 3), stored));
  CHECK(!dare::open_all(key, first + second));
  CHECK(!dare::open_all(key, second + first + stored.substr(2 * dare::kPackageBytes)));
  for (const size_t offset : std::initializer_list<size_t>{0, 1, 2, 4, 15, 16, stored.size() - 1}) {
    std::string damaged = stored;
    damaged[offset] ^= 1;
    CHECK(!dare::open_all(key, damaged));
  }
}

TEST_CASE("a data key opens in the JSON form of older MinIO releases too") {
  const KeyRing ring(test_key());
  const Metadata context = key_context("vault", "k");
  const KeyRing::DataKey key = ring.new_data_key(context);
  Metadata fields{{"aead", "AES-256-GCM-HMAC-SHA-256"},
                  {"bytes", crypto::to_base64(key.wrapped.substr(0, 48))},
                  {"iv", crypto::to_base64(key.wrapped.substr(48, 16))},
                  {"nonce", crypto::to_base64(key.wrapped.substr(64))}};
  CHECK((ring.unwrap("key", format_string_map(fields), context).take() == key.plain));
  fields["aead"] = "ChaCha20Poly1305";
  CHECK(ring.unwrap("key", format_string_map(fields), context).is(ErrorCode::kUnsupported));
}

TEST_CASE("a master key is a name and 32 bytes, and a refusal does not quote it") {
  const std::string secret = crypto::to_base64(pattern_bytes(32, 1));
  CHECK(parse_master_key(concat(" main:", secret, "\r\n"))->id == "main");
  for (const std::string& text :
       {secret, ":" + secret, "main:" + secret.substr(4), std::string("main:")}) {
    const auto key = parse_master_key(text);
    REQUIRE(key.is(ErrorCode::kInvalidArgument));
    CHECK(key.error().message.find(secret.substr(8)) == std::string::npos);
  }
}

TEST_CASE_FIXTURE(EncryptedStore, "any range of an encrypted object reads, and no drive has it") {
  std::mt19937_64 random(1);
  for (const uint64_t size : std::initializer_list<uint64_t>{
           0, 200, 65535, 65536, 65537, kMiB - 512, kMiB, 2 * kMiB, 2 * kMiB + 1}) {
    CAPTURE(size);
    const std::string bytes = pattern_bytes(size, size);
    PutVersion put =
        site.put_of("vault", "key", {size % 2 == 0 ? stage(bytes, {}) : site->hold(bytes)});
    const std::string etag = put.user["etag"] = to_hex(md5(bytes));
    put.system.emplace(keys::kChecksum, "the checksum");
    const PartId id = put.parts[0]->id();
    CHECK(site.commit(std::move(put))->changes[0].etag == etag);
    site.cut_power();
    site.restart();

    const auto opened = site->open("vault", "key").take();
    CHECK(is_encrypted(opened->version));
    CHECK(opened->version.size_bytes == size);
    CHECK(opened->version.parts[0].id == id);
    CHECK(value_of(opened->version.system, keys::kChecksum) == "the checksum");
    CHECK(site->list({"vault"})->entries[0].version->user.at("etag") == etag);
    CHECK((read_all(*opened).take() == bytes));
    for (int i = 0; i < 8 && size > 0; ++i) {
      const uint64_t offset = random() % size;
      std::string range(random() % (size - offset + 1), '\0');
      opened->parts[0]->read(offset, range).take();
      CHECK((range == bytes.substr(offset, range.size())));
    }
    if (size > 0) CHECK(!site.drives_hold(bytes.substr(0, 32)));
    CHECK(!site.drives_hold(etag));
  }
  CHECK(!site.drives_hold("the checksum"));
}

TEST_CASE_FIXTURE(EncryptedStore, "parts are shared while they keep their place, and by a rename") {
  const std::string a = pattern_bytes(2 * kMiB, 1);
  const std::string b = pattern_bytes(2 * kMiB, 2);
  const PartPtr first = stage(a, {.part_number = 1});
  site.commit(site.put_of("vault", "f", {first, stage(a, {.like = first, .part_number = 2})}))
      .take();
  const PartPtr kept = site->open("vault", "f").take()->parts[0];
  site.commit(site.put_of("vault", "f", {kept, stage(b, {.like = kept, .part_number = 2})})).take();
  move("f", "g");
  CHECK(distinct_part_files() == 3);
  CHECK((site.get("vault", "g").take() == a + b));

  const auto parts = site->open("vault", "g").take()->parts;
  site.commit(site.put_of("vault", "swapped", {parts[1], parts[0]})).take();
  CHECK(distinct_part_files() == 5);
  CHECK((site.get("vault", "swapped").take() == b + a));
  CHECK(site->stat("vault", "swapped")->parts[1].id == kept->id());
}

TEST_CASE_FIXTURE(EncryptedStore,
                  "uploaded parts outlast a restart, and are linked into their object") {
  const std::string system(keys::kSystemBucket);
  const std::string bytes = pattern_bytes(2 * kMiB, 1);
  for (const uint32_t number : {1, 7}) {
    PutVersion put = site.put_of(system, concat("uploads/", number),
                                 {stage(bytes, {.part_number = number, .key_name = "upload"})});
    put.user["etag"] = to_hex(md5(bytes));
    put.part_numbers = {number};
    put.encrypt = true;
    site.commit(std::move(put)).take();
    site.cut_power();
    site.restart();
  }
  PutVersion put = site.put_of("vault", "whole",
                               {site->open(system, "uploads/1").take()->parts[0],
                                site->open(system, "uploads/7").take()->parts[0]});
  put.part_numbers = {1, 7};
  site.commit(std::move(put)).take();
  CHECK(distinct_part_files() == 2);
  CHECK((site.get("vault", "whole").take() == bytes + bytes));
}

TEST_CASE_FIXTURE(EncryptedStore,
                  "small holes are encrypted and heal, and large ones take no space") {
  site.commit(site.put_of("vault", "small", {site->zeros(2 * kMiB), site->hold("end")})).take();
  std::vector<std::pair<std::string, std::string>> files;
  for (const std::string& path : site.drive(1).files("vault/small")) {
    if (path.ends_with("xl.meta")) continue;
    files.emplace_back(path, site.drive(1).contents(path));
    CHECK(files.back().second.find(std::string(64, '\0')) == std::string::npos);
    site.drive(1).erase(path);
  }
  site->heal({}, {}).take();
  for (const auto& [path, bytes] : files) CHECK((site.drive(1).contents(path) == bytes));
  CHECK(files.size() == 2);
  CHECK((site.get("vault", "small").take() == std::string(2 * kMiB, '\0') + "end"));

  const uint64_t before = site.drive(0).used_bytes();
  std::vector<PartPtr> parts(500, site->zeros(2 * kMiB));
  parts.push_back(site->hold("end"));
  site.commit(site.put_of("vault", "large", std::move(parts))).take();
  move("large", "moved");
  CHECK(site.drive(0).used_bytes() - before < 3 * kMiB);
  const auto opened = site->open("vault", "moved").take();
  CHECK(opened->version.size_bytes == 1000 * kMiB + 3);
  std::string bytes = "xyz";
  opened->parts[499]->read(5, bytes).take();
  CHECK(bytes == std::string(3, '\0'));
  opened->parts[500]->read(0, bytes).take();
  CHECK(bytes == "end");
}

TEST_CASE_FIXTURE(EncryptedStore, "a missing or wrong key is named, and loses nothing") {
  site.put("vault", "secret", "bytes").take();
  const std::string document = pattern_bytes(32 * kKiB, 1);
  const std::string sealed = site->seal_document("config/a", document);
  CHECK(site->open_document("config/b", sealed).is(ErrorCode::kUnsupported));
  CHECK(
      site->open_document("config/a", sealed.substr(0, sealed.size() - 1)).is(ErrorCode::kCorrupt));
  site.stop();
  site.options().master_key = test_key(2);
  const Result<void> started = site.start();
  REQUIRE(!started);
  CHECK(started.error().message.find("another master key named 'key'") != std::string::npos);

  for (const auto& key : {std::optional(test_key(2, "other")), std::optional<MasterKey>()}) {
    site.options().master_key = key;
    site.restart();
    const auto bytes = site.get("vault", "secret");
    REQUIRE(bytes.is(ErrorCode::kUnsupported));
    CHECK(bytes.error().message.find("master key 'key'") != std::string::npos);
    CHECK(site->open_document("config/a", sealed).is(ErrorCode::kUnsupported));
    CHECK(site->open_document("config/a", "{}").take() == "{}");
  }
  CHECK(site.put("vault", "new", "bytes").is(ErrorCode::kUnsupported));
  move("secret", "moved");

  site.options().master_key = test_key();
  site.restart();
  CHECK(site.get("vault", "secret").take() == "bytes");
  CHECK(site.get("vault", "moved").take() == "bytes");
  CHECK((site->open_document("config/a", sealed).take() == document));
}

}  // namespace
}  // namespace xlfs
