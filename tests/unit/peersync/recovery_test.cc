#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/meta/version_name.h"
#include "peersync/failover/conflicts.h"
#include "peersync/failover/inventory.h"
#include "peersync/failover/lineage.h"
#include "peersync/failover/verify.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

VersionId id_of(char name) {
  VersionId id;
  id.data[0] = name;
  return id;
}

// A history, newest first. Each word is a version's name, its site ('?' for MinIO) and its parent
// ('-' for none), and then 'd' for a delete marker or 'c' for a checkpoint.
std::string losers_in(std::string_view history) {
  std::vector<ObjectVersion> entries;
  for (const std::string_view word : split(history, ' ')) {
    ObjectVersion& version = entries.emplace_back(ObjectVersion{id_of(word[0])});
    version.delete_marker = word.ends_with('d');
    version.user.emplace(keys::kEtag, word);
    if (word.ends_with('c')) version.system.emplace(keys::kCheckpoint, "1");
    if (word[1] != '?') version.system.emplace(keys::kOrigin, word.substr(1, 1));
    if (word[2] != '-') version.system.emplace(keys::kParent, version_name(id_of(word[2])));
  }
  std::string names;
  for (const ObjectVersion* loser : losers_among(entries)) names += loser->id.data[0];
  return names;
}

TEST_CASE("a conflict is a version that the winner did not descend from") {
  const std::pair<const char*, const char*> cases[] = {
      {"3A2 2B1 1A-", ""},           // One after another.
      {"3B1 2A1 1A-", "2"},          // Both changed 1.
      {"2B- 1A-", "1"},              // Both created it.
      {"3B1d 2A1 1A-", "2"},         // A write lost to a deletion,
      {"3B1 2A1d 1A-", "2"},         // and the reverse.
      {"4B3 3B1d 2A1d 1A-", ""},     // Both deleted it.
      {"4A3 3B1 2A1 1A-", "2"},      // A later write settles nothing.
      {"4C1 3B1 2A1 1A-", "32"},     // Three sites.
      {"5B3 4A2 3B1 2A1 1A-", "4"},  // Only the end of the losing line.
      {"3B1 2A1", "2"},              // Their parent has expired.
      {"3A2 1A-", ""},               // The version between them has expired, or is on its way.
      {"4A1 3A1c 2A1c 1A-", ""},     // Checkpoints of one writer.
      {"3B1 2A1c 1A-", "2"},         // An open file lost.
      {"3?- 2?- 1A-", ""},           // MinIO does not say what it saw.
      {"3A1 2?- 1A-", "2"},
  };
  for (const auto& history : cases) {
    CAPTURE(history.first);
    CHECK(losers_in(history.first) == history.second);
  }
}

TEST_CASE("a conflict that was committed just before a crash is listed without a scan") {
  TestStore store;
  store.make_bucket("bkt", Versioning::kEnabled);
  const auto listed = [&store] {
    store->set_peers({Uuid::random()});
    Conflicts conflicts(store.store(), store.clock(), store.logger());
    store->release_changes({});
    std::vector<Conflict> found;
    conflicts.list([&found](Conflict conflict) { return found.push_back(conflict), true; }).take();
    return found;
  };
  CHECK(listed().empty());
  const VersionId ours = store.put("bkt", "k", "ours")->version;
  {
    PutVersion theirs = store.put_of("bkt", "k", {store.part("theirs").take()});
    theirs.replica = {id_of('t'), store.clock().now()};
    theirs.system.emplace(keys::kOrigin, "B");
    store->commit({Writer::kPeer, {std::move(theirs)}}).take();
  }
  store.cut_power();
  store.restart();
  const std::vector<Conflict> found = listed();
  REQUIRE(found.size() == 1);
  CHECK(found[0].losers.at(0).id == ours);

  Conflicts(store.store(), store.clock(), store.logger()).resolve(found[0]).take();
  store.restart();
  CHECK(listed().empty());
}

// One bucket, a key to a page.
struct FakeInventory : KeyInventory {
  Result<BucketList> buckets() override { return BucketList{{"bkt"}}; }
  Result<std::vector<KeySummary>> page(const std::string&, const std::string& after) override {
    const auto next = keys.upper_bound(after);
    if (next == keys.end()) return std::vector<KeySummary>();
    return std::vector<KeySummary>{{next->first, next->second}};
  }
  Result<KeySummary> one(const std::string&, const std::string& key) override {
    if (arriving.contains(key)) return KeySummary{key, arriving[key]};
    return keys.contains(key) ? KeySummary{key, keys[key]} : KeySummary{key};
  }

  std::map<std::string, std::vector<VersionSummary>> keys;
  // What a second look finds.
  std::map<std::string, std::vector<VersionSummary>> arriving;
};

TEST_CASE("verify tells what differs from what is still owed") {
  const VersionSummary one{.id = id_of('1'), .bytes = "1"};
  const VersionSummary two{.id = id_of('2'), .bytes = "2"};
  FakeInventory here;
  FakeInventory there;
  here.keys = {{"bytes", {one}},  {"lost", {one}},   {"metadata", {one}},  {"owed", {one}},
               {"purged", {one}}, {"racing", {one}}, {"same", {two, one}}, {"winner", {two, one}}};
  there.keys = {{"bytes", {one}},  {"extra", {one}},     {"metadata", {one}},
                {"purged", {one}}, {"same", {two, one}}, {"winner", {one, two}}};
  there.keys["bytes"][0].bytes = "rotten";
  there.keys["metadata"][0].metadata = "other";
  there.arriving["racing"] = {one};
  here.keys["owed"][0].is_owed = true;
  there.keys["purged"][0].is_owed = there.keys["purged"][0].is_removed = true;

  const auto findings = [&](bool deep) {
    std::string text;
    for (const Finding& finding : verify(here, there, {deep}).take().findings) {
      text += concat(finding.kind == Finding::Kind::kOwed ? '~' : '!', finding.key, ' ');
    }
    return text;
  };
  CHECK(findings(false) == "!extra !lost !metadata ~owed ~purged !winner ");
  CHECK(findings(true) == "!bytes !extra !lost !metadata ~owed ~purged !winner ");
}

}  // namespace
}  // namespace xlfs
