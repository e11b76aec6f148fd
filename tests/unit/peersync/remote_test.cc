#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "engine/base/text.h"
#include "engine/drive/posix_drive.h"
#include "peersync/remote/name_cache.h"
#include "peersync/remote/staged_parts.h"

namespace xlfs::remote {
namespace {

namespace fs = std::filesystem;

SteadyTime at_second(int second) {
  return SteadyTime() + std::chrono::seconds(second);
}

ObjectPtr object_with_etag(int etag) {
  return std::make_shared<const RemoteObject>(RemoteObject{.etag = concat(etag), .fields = ""});
}

struct ScratchDrive {
  ScratchDrive() { REQUIRE(drive->attach(true)); }
  ~ScratchDrive() { fs::remove_all(path); }

  const fs::path path = fs::temp_directory_path() / concat("xlfs-", Uuid::random().str());
  const std::shared_ptr<Drive> drive = make_posix_drive(path);
};

TEST_CASE("remote: a listing that was asked for before a write never undoes it") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto any_name = [&] { return std::string(1, static_cast<char>('a' + random() % 6)); };
    struct Answer {
      Listing listing;
      std::string first;
      std::string last;
      SteadyTime asked;
    };
    KnownDirectory known;
    std::map<std::string, ObjectPtr> store;
    std::vector<Answer> on_the_way;
    for (int now = 1; now < 100; ++now) {
      const std::string name = any_name();
      if (const auto step = random() % 4; step < 2) {
        const ObjectPtr object = step == 0 ? object_with_etag(now) : nullptr;
        store.erase(name);
        if (object) store[name] = object;
        known.learn(name, {object != nullptr, object, {at_second(now), at_second(now)}});
      } else if (step == 2) {
        const std::string last = std::max(name, any_name());
        on_the_way.push_back(
            {{{store.lower_bound(name), store.upper_bound(last)}}, name, last, at_second(now)});
      } else if (!on_the_way.empty()) {
        std::swap(on_the_way[random() % on_the_way.size()], on_the_way.back());
        const Answer& answer = on_the_way.back();
        known.learn(answer.listing, answer.first, answer.last, {answer.asked, at_second(now)});
        on_the_way.pop_back();
      }
      const std::string asked = any_name();
      const auto entry = known.find(asked, at_second(0));
      CAPTURE(seed);
      REQUIRE((entry ? entry->object : nullptr) ==
              (store.contains(asked) ? store[asked] : nullptr));
    }
  }
}

TEST_CASE("remote: a directory that is never idle does not keep every name that it has had") {
  struct NoCache : ClientCache {
    std::optional<std::string> get(std::string_view) override { return std::nullopt; }
    void put(std::string, std::shared_ptr<const std::string>) override {}
  } cache;
  const Clock clock;
  const Logger logger(Logger::Level::kOff);
  S3Client unused({.endpoints = {{}}, .sources = AwsSources("")}, clock, logger);
  S3Lister lister(unused);
  NameCache names(lister, cache, {});
  const ObjectPtr object = object_with_etag(1);
  for (int i = 0; i <= 260000; ++i) names.learn("bkt", concat(i), object, steady_now());
  CHECK(names.last_known("bkt", "0") == nullptr);
  CHECK(names.last_known("bkt", "260000") == object);
}

TEST_CASE("remote: a listing is decoded, and one that breaks off is refused") {
  const auto page = [](std::string_view more) {
    return concat(
        "<ListBucketResult><EncodingType>url</EncodingType>", more,
        "<Contents><Key>d/a+b%2B</Key><Size>3</Size><ETag>\"e\"</ETag></Contents>",
        "<CommonPrefixes><Prefix>d%2Fsub%2F</Prefix></CommonPrefixes></ListBucketResult>");
  };
  const Listing listing = parse_listing(page(""), "d/").take();
  CHECK(listing.entries.size() == 2);
  CHECK(listing.entries.at("a b+")->etag == "e");
  CHECK(listing.entries.at("sub/") == nullptr);
  CHECK(parse_listing(page("<IsTruncated>true</IsTruncated>"), "d/").is(ErrorCode::kCorrupt));
  CHECK(parse_listing(page(""), "other/").is(ErrorCode::kCorrupt));
  CHECK(parse_listing("<html></html>", "").is(ErrorCode::kCorrupt));
}

TEST_CASE("remote: a profile's nested keys are not its own") {
  const auto keys = read_ini_section(
      "[profile  a]\ns3 =\n  region = nested\nRegion: own\n[b]\noutput = json\n", "profile a");
  CHECK(*keys == Metadata{{"region", "own"}, {"s3", ""}});
}

TEST_CASE("remote: a staged part outlasts a restart, and its damage is found") {
  const ScratchDrive disk;
  std::string bytes(kBlockBytes + 70000, '\0');
  std::generate(bytes.begin(), bytes.end(), std::mt19937(1));
  std::string whole;
  std::string start;
  {
    const auto parts = StagedParts::open(*disk.drive).take();
    const auto writer = parts->stage(true).take();
    for (size_t at = 0; at < bytes.size(); at += 50000) {
      REQUIRE(writer->append(std::string_view(bytes).substr(at, 50000)));
    }
    start = writer->written()->reference();
    whole = writer->finish().take()->reference();
    parts->preserve();
  }
  const auto parts = StagedParts::open(*disk.drive).take();
  const PartPtr part = parts->recover(whole, false).take();
  std::string read(bytes.size() - 7, '\0');
  REQUIRE(part->read(7, read));
  CHECK(read == bytes.substr(7));

  const fs::path file = fs::directory_iterator(disk.path / "staged")->path();
  std::fstream(file, std::ios::in | std::ios::out).seekp(-100, std::ios::end) << "rot";
  CHECK(part->read(7, read).is(ErrorCode::kCorrupt));
  CHECK(parts->recover(whole, false).is(ErrorCode::kCorrupt));
  CHECK(parts->recover(start, false).take()->size_bytes() == kBlockBytes);
  CHECK(parts->recover("absent 1", false).is(ErrorCode::kNotFound));
}

}  // namespace
}  // namespace xlfs::remote
