#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/drive/format_json.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"
#include "engine/meta/packed_versions.h"
#include "engine/meta/version_view.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

TEST_CASE("shards, hashes and placement are MinIO's") {
  const auto shards = [](int drives, int parity, std::string_view bytes) {
    const Layout layout = Layout::rotated(drives, parity, drives - 1);
    std::string all;
    for (int i = 0; i < drives; ++i) all += encode_shard_file(layout, i, bytes).substr(kHashBytes);
    return to_hex(all);
  };
  CHECK(shards(4, 2, "hello") == "68656c6c6f006071b4647bd8");
  CHECK(shards(6, 2, "\x01\x02\x03\x04") == "01020304455e");
  CHECK(to_hex(view_of(hash_shard("hel"))) ==
        "e8d34db55e43ee8c5e8d537c85c48592abc525dd7c80811628467f385c244537");
  CHECK(Layout::for_path(4, 2, "plain/inline.txt").shard_at ==
        std::array<uint8_t, kMaxDrives>{3, 0, 1, 2});
}

TEST_CASE("xl.meta keeps unknown fields, and part ids only for their own bytes") {
  StoredVersion version{{Uuid::random()}, from_unix_ns(1)};
  version.data_directory = Uuid::random();
  version.layout = Layout::rotated(4, 2, 0);
  version.parts = {{1, 5, 5}};
  version.size_bytes = 5;
  version.unknown_inner = {{"Later", "\x92\x01\x02"}};
  version.unknown_outer = {{"w", "\xc3"}};
  const std::vector<PartId> ids{{Uuid::random()}};
  set_part_ids(version, ids);
  const StoredVersion parsed =
      XlMeta::parse(PackedVersions({&version, 1}).file(2))->version(0).take();
  CHECK((parsed == version));
  CHECK((part_ids_of(parsed) == ids));
  version.data_directory = Uuid::random();
  CHECK((part_ids_of(version) != ids));
}

// Four drive directories that do not exist yet.
struct Directories {
  Directories() {
    for (int i = 0; i < 4; ++i) paths.push_back(root / concat("d", i));
  }
  ~Directories() { fs::remove_all(root); }

  Result<std::unique_ptr<LocalStore>> open() {
    options.ballast = false;
    return LocalStore::open_directories(paths, options, clock, logger);
  }

  void check_refused(std::string_view words) {
    const auto before = listing();
    const auto opened = open();
    REQUIRE_FALSE(opened.ok());
    CHECK_MESSAGE(opened.error().message.find(words) != std::string::npos, opened.error().message);
    CHECK(listing() == before);
  }

  std::map<std::string, int64_t> listing() const {
    std::map<std::string, int64_t> found;
    if (!fs::exists(root)) return found;
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      found[entry.path()] = entry.last_write_time().time_since_epoch().count();
    }
    return found;
  }

  const fs::path root = fs::temp_directory_path() / ("xlfs-test-" + Uuid::random().str());
  std::vector<std::string> paths;
  LocalStoreOptions options;
  Clock clock;
  Logger logger{Logger::Level::kOff};
};

TEST_CASE_FIXTURE(Directories, "drives that must not be used are refused, with nothing written") {
  SUBCASE("impossible parity") {
    options.parity = 3;
    check_refused("use 0 to 2");
  }
  SUBCASE("foreign files") {
    fs::create_directories(root / "d2/photos");
    check_refused("photos");
  }
  SUBCASE("one drive twice") {
    fs::create_directories(paths[0]);
    fs::create_directory_symlink(paths[0], paths[1]);
    check_refused("same drive");
  }
  SUBCASE("a drive of another site") {
    Directories other;
    other.open().take()->close().take();
    open().take()->close().take();
    paths[1] = other.paths[1];
    check_refused("another site");
  }
  SUBCASE("one set of two") {
    DriveFormat format{Uuid::random(),
                       {Uuid::random(), Uuid::random(), Uuid::random(), Uuid::random()}};
    format.sets.push_back({Uuid::random(), Uuid::random(), Uuid::random(), Uuid::random()});
    for (; format.position < 4; ++format.position) {
      fs::create_directories(paths[format.position] + "/.minio.sys");
      std::ofstream(paths[format.position] + "/.minio.sys/format.json") << to_format_json(format);
    }
    check_refused("more drives than the 4");
  }
  SUBCASE("too few drives") {
    open().take()->close().take();
    for (int i = 1; i < 4; ++i) fs::remove_all(paths[i]);
    check_refused("only 1 of");
  }
  SUBCASE("a running daemon") {
    options.lock_patience = std::chrono::milliseconds(20);
    const auto first = open().take();
    check_refused("in use by another");
    first->announce_closing();
    check_refused("still exiting");
  }
}

TEST_CASE_FIXTURE(Directories, "real drives take any order, and keys longer than PATH_MAX") {
  fs::create_directories(root / "d0/lost+found");
  std::string key;
  while (key.size() < 9000) key += std::string(200, 'k') + "/";
  key += "end";
  const std::string bytes = pattern_bytes(kMiB + 1, 1);
  auto store = open().take();
  const PutVersion put{
      "books", key, clock.now(), {store->hold(bytes)}, {}, {}, {{std::string(keys::kEtag), "e"}}};
  store->commit({Writer::kClient, {MakeBucket{"books"}, put}}).take();
  store->close().take();

  std::swap(paths[0], paths[3]);
  fs::remove_all(paths[1]);
  store = open().take();
  CHECK_FALSE(fs::exists(paths[1]));
  CHECK(store->list({"books"})->entries.at(0).key == key);
  CHECK((read_all(*store->open("books", key).take()).take() == bytes));
  store->commit({Writer::kClient, {DeleteKey{"books", key}}}).take();
  CHECK(fs::is_empty(root / "d0/books"));
}

}  // namespace
}  // namespace xlfs
