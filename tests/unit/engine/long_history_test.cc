#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "engine/base/text.h"
#include "engine/meta/packed_versions.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

struct Expected {
  VersionId id;
  Timestamp stamp;
  // None for a delete marker.
  std::optional<std::string> bytes;
  std::string label;
};

void check_history(TestStore& site, const std::vector<Expected>& history) {
  const std::vector<ObjectVersion> found = site->versions("books", "k").take();
  REQUIRE(found.size() == history.size());
  uint64_t used_bytes = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    REQUIRE(found[i].id == history[i].id);
    REQUIRE(value_of(found[i].system, "label") == history[i].label);
    if (!history[i].bytes) continue;
    used_bytes += history[i].bytes->size();
    if (i < 60 || i % 9 == 0) {
      REQUIRE((site.get("books", "k", found[i].id).take() == *history[i].bytes));
    }
  }
  CHECK(site->used_bytes("books") == used_bytes);
}

TEST_CASE("a long history takes changes at any depth, and is stored as if packed anew") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  std::mt19937 random(1);
  std::vector<Expected> history;
  const auto commit = [&](int count, unsigned kinds) {
    Batch batch;
    std::vector<std::optional<std::string>> added;
    for (int i = 0; i < count; ++i) {
      const unsigned kind = random() % kinds;
      const size_t depth = random() % (random() % 4 == 0 ? std::max<size_t>(history.size(), 1) : 8);
      added.emplace_back();
      if (kind == 0 || kind == 1 || kind == 5) {
        added.back() = pattern_bytes(random() % 3 * 700, random());
        PutVersion put = site.put_of("books", "k", {site->hold(*added.back())});
        put.user.emplace("X-Amz-Meta-Bulk", std::string(1000, 'x'));
        if (kind == 5) {
          put.replica = {{Uuid::random()}, history[depth].stamp - std::chrono::nanoseconds(1)};
        }
        batch.operations.emplace_back(std::move(put));
      } else if (kind == 2) {
        batch.operations.emplace_back(DeleteKey{"books", "k", site.clock().now()});
      } else if (kind == 3) {
        batch.operations.emplace_back(RemoveVersion{"books", "k", history[depth].id});
        history.erase(history.begin() + static_cast<ptrdiff_t>(depth));
      } else {
        const auto edit = [label = history[depth].label = concat(random())](ObjectVersion& own) {
          own.system["label"] = label;
        };
        batch.operations.emplace_back(UpdateVersion{"books", "k", history[depth].id, edit});
      }
    }
    const std::vector<Change> changes = site->commit(std::move(batch)).take().changes;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (added[i] || changes[i].kind == Change::Kind::kDeleteMarkerAdded) {
        history.push_back({changes[i].version, changes[i].stamp, added[i]});
      }
    }
    std::sort(history.begin(), history.end(), [](const Expected& a, const Expected& b) {
      return std::tuple(a.stamp, a.bytes.has_value(), a.id) >
             std::tuple(b.stamp, b.bytes.has_value(), b.id);
    });
  };
  commit(250, 1);
  for (int round = 0; round < 60; ++round) {
    commit(1 + round % 3, 6);
    if (round % 20 == 9) site.drive(round / 20).flip_bit("books/k/xl.meta", 100 * kKiB);
    if (round % 20 == 19) {
      site->maintain().take();
      commit(2, 6);
      site.cut_power();
      site.restart();
      check_history(site, history);
    }
  }

  // More removals than the entries that are decoded at first.
  Batch removals;
  for (int i = 0; i < 40; ++i) {
    removals.operations.emplace_back(RemoveVersion{"books", "k", history.front().id});
    history.erase(history.begin());
  }
  site->commit(std::move(removals)).take();
  commit(1, 1);
  for (int i = 0; i < 4; ++i) {
    const std::string file = site.drive(i).contents("books/k/xl.meta");
    CHECK(file.starts_with(PackedVersions(XlMeta::parse(file)->versions().take()).file(i)));
  }
  site->heal({.deep = true}, {}).take();
  commit(3, 1);
  CHECK(site->heal({.deep = true}, {})->counts.keys_healed == 0);
  site.lose_drives({0, 3});
  check_history(site, history);
}

}  // namespace
}  // namespace xlfs
