#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

using Kind = Step::Kind;

// The objects that the server has, directory markers aside.
std::map<std::string, std::string> objects_of(TestSite& site) {
  std::map<std::string, std::string> objects;
  for (const ListEntry& entry : site.store()->list({.bucket = "files"}).take().entries) {
    if (!entry.key.ends_with('/')) objects[entry.key] = site.store().get("files", entry.key).take();
  }
  return objects;
}

std::string only_copy(TestSite& site) {
  const std::vector<WriteConflict> conflicts = site.volume().conflicts();
  REQUIRE(conflicts.size() == 1);
  return conflicts[0].copy_path.substr(std::string_view("files/").size());
}

TEST_CASE("a shared store ends up with the reference tree, wherever its batches break off") {
  for (uint64_t seed = 1; seed <= seed_count(12); ++seed) {
    std::mt19937_64 random(seed);
    TestSite site(TestSite::Shared{.seed = seed});
    ReferenceTree reference;
    for (int i = 0; i < 400; ++i) {
      const Step step = reference.random_step(random);
      Result<void> result = site.apply(step);
      INFO("seed ", seed, ", step ", i, ": ", step.str());
      if (step.kind == Kind::kLink) REQUIRE(!result.ok());
      if (step.kind == Kind::kLink || result.is(ErrorCode::kNameTooLong)) continue;
      if (result.is(ErrorCode::kStale)) {
        site.volume().sync().take();
        result = site.apply(step);
      }
      INFO((result ? std::string("done") : result.error().message));
      REQUIRE(result.ok() == reference.apply(step));

      const uint64_t event = random() % 100;
      if (event < 10) {
        site.server().break_next_batch();
        std::ignore = site.volume().sync();
        site.server().break_next_batch(false);
      } else if (event < 14) {
        site.volume().sync().take();
      }
      REQUIRE(site.volume().status().last_conflict == "");
      if (event < 3 || event == 14) {
        site.kill();
        site.server().break_next_batch(event == 0);
        site.start().take();
        site.server().break_next_batch(false);
      }
      if (event < 15) {
        // Until a batch that broke off is sorted out, a file that it moved may not open.
        const Result<TreeImage> image = site.image();
        if (!image.is(ErrorCode::kStale))
          REQUIRE(first_difference(reference.image(), *image) == "");
      }
    }
    site.stop();
    site.start().take();
    REQUIRE(first_difference(reference.image(), site.image().take()) == "");
  }
}

TEST_CASE("a lookup shows what another host has made, replaced and removed") {
  TestSite site(TestSite::Shared{});
  site.write("kept", "old").take();
  site.write("gone", "old").take();
  site.volume().sync().take();
  const NodeId kept = site.look_up("kept").take();
  const NodeId gone = site.look_up("gone").take();
  CHECK(site.files().lookups.status(kept)->lifetime == site.server().freshness());
  CHECK(site.read("new").is(ErrorCode::kNotFound));

  site.store().put("files", "kept", "newer").take();
  site.store().put("files", "new", "made").take();
  site.store().erase("files", "gone").take();
  CHECK(site.files().data.open(kept, false).is(ErrorCode::kStale));
  CHECK(site.files().lookups.status(gone).is(ErrorCode::kStale));
  CHECK(site.read("kept").take() == "newer");
  CHECK(site.read("new").take() == "made");
  CHECK(site.image()->size() == 2);
}

TEST_CASE("a write that loses against another host is kept whole, and reported") {
  for (const bool is_new : {false, true}) {
    for (const bool crashes : {false, true}) {
      TestSite site(TestSite::Shared{});
      if (!is_new) site.write("f", "0123456789").take();
      site.volume().sync().take();
      site.write("f", "ours").take();
      site.store().put("files", "f", "theirs, and longer").take();
      if (crashes) {
        site.kill();
        site.start().take();
      }
      site.volume().sync().take();
      const std::string copy = only_copy(site);
      CHECK(copy.starts_with("f.conflict-"));
      CHECK(objects_of(site) ==
            std::map<std::string, std::string>{{"f", "theirs, and longer"},
                                               {copy, is_new ? "ours" : "ours456789"}});
      CHECK(site.read("f").take() == "theirs, and longer");
    }
  }
}

TEST_CASE(
    "a patch to a large file that another host has replaced never takes in the other's bytes") {
  TestSite site(TestSite::Shared{});
  site.write("f", pattern_bytes(2 * kMiB, 1)).take();
  site.volume().sync().take();
  site.apply({Kind::kWrite, "f", "", 5, "patch"}).take();
  site.store().put("files", "f", pattern_bytes(2 * kMiB, 2)).take();
  site.kill();
  site.start().take();
  const std::string copy = only_copy(site);
  CHECK(copy.ends_with(".partial"));
  CHECK((site.read(copy).take() == std::string(2 * kMiB, '\0').replace(5, 5, "patch")));
  CHECK((site.read("f").take() == pattern_bytes(2 * kMiB, 2)));
}

TEST_CASE("a truncation that loses against another host is kept too, across a crash") {
  TestSite site(TestSite::Shared{});
  site.write("f", "0123456789").take();
  site.volume().sync().take();
  site.apply({Kind::kTruncate, "f", "", 4}).take();
  site.store().put("files", "f", "theirs").take();
  site.kill();
  site.start().take();
  CHECK(site.read(only_copy(site)).take() == "0123");
  CHECK(site.read("f").take() == "theirs");
}

TEST_CASE("a removal, a chmod or a rename never destroys another host's newer file") {
  TestSite site(TestSite::Shared{});
  for (const char* name : {"removed", "changed", "moved", "source"}) site.write(name, name).take();
  site.volume().sync().take();
  site.apply({Kind::kRemove, "removed"}).take();
  site.apply({Kind::kChmod, "changed", "", 0600}).take();
  site.apply({Kind::kRename, "moved", "there"}).take();
  site.apply({Kind::kRename, "source", "target"}).take();
  for (const char* name : {"removed", "changed", "moved", "target"}) {
    site.store().put("files", name, "theirs").take();
  }
  site.volume().sync().take();
  const std::vector<WriteConflict> conflicts = site.volume().conflicts();
  REQUIRE(conflicts.size() == 3);
  CHECK(objects_of(site) ==
        std::map<std::string, std::string>{{"removed", "theirs"},
                                           {"changed", "theirs"},
                                           {"there", "theirs"},
                                           {"target", "theirs"},
                                           {conflicts[2].copy_path.substr(6), "source"}});
}

TEST_CASE("what a shared store could not hold is refused at the call") {
  TestSite site(TestSite::Shared{});
  std::string path = "d";
  for (int depth = 0; depth < 5; ++depth, path += '/' + std::string(240, 'x')) {
    site.apply({Kind::kMkdir, path}).take();
  }
  CHECK(site.write(path, "").is(ErrorCode::kNameTooLong));
  site.write("f", "bytes").take();
  site.volume().sync().take();
  CHECK(site.apply({Kind::kRename, "f", path}).is(ErrorCode::kNameTooLong));
  CHECK(site.apply({Kind::kRename, "d", std::string(100, 'd')}).is(ErrorCode::kNameTooLong));
  CHECK(site.apply({Kind::kRename, "d", std::string(10, 'd')}).ok());
  CHECK(site.apply({Kind::kLink, "f", "g"}).is(ErrorCode::kNotPermitted));
  const NodeId file = site.look_up("f").take();
  const auto set = [&](size_t size) {
    return site.files().attributes.set_xattr({}, file, "user.a", std::string(size, 'v'),
                                             XattrMode::kEither);
  };
  CHECK(set(3000).is(ErrorCode::kNoSpace));
  CHECK(set(1000).ok());
  CHECK(site.volume().sync().ok());
}

TEST_CASE("an outage gives errors rather than absent files, and keeps what is unsent") {
  TestSite site(TestSite::Shared{.fsync_stores = true});
  site.write("stored", "old").take();
  site.fsync().take();
  CHECK(objects_of(site).size() == 1);
  const NodeId unsent = site.open("unsent");
  site.files().data.write(unsent, 0, "bytes").take();

  site.server().set_reachable(false);
  CHECK(site.read("stored").is(ErrorCode::kUnavailable));
  CHECK(site.image().is(ErrorCode::kUnavailable));
  CHECK(site.files().data.fsync(unsent).is(ErrorCode::kUnavailable));
  site.server().set_reachable(true);
  site.files().data.fsync(unsent).take();
  CHECK(objects_of(site).at("unsent") == "bytes");
}

TEST_CASE("a full state disk refuses writes only while nothing can be sent") {
  TestSite site(TestSite::Shared{});
  const NodeId file = site.open("f");
  site.server().fill_state_disk();
  site.server().set_reachable(false);
  CHECK(site.files().data.write(file, 0, "bytes").is(ErrorCode::kNoSpace));
  site.server().set_reachable(true);
  CHECK(site.files().data.write(file, 0, "bytes").ok());
}

}  // namespace
}  // namespace xlfs
