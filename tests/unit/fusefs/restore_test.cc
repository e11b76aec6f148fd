#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "fusefs/cache/inode_cache.h"
#include "fusefs/history/history.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

const KeyScope kWholeBucket{"bucket", "", true};

// Lets a test play a writer that comes just before a restore gets its lease.
class RacingFence : public Fence {
 public:
  Result<std::unique_ptr<Lease>> lease(std::vector<KeyScope> scopes) override {
    if (before_lease) std::exchange(before_lease, {})();
    return Fence::lease(std::move(scopes));
  }

  std::function<void()> before_lease;
};

class RestoreFixture {
 protected:
  RestoreFixture() { site.make_bucket("bucket", Versioning::kEnabled); }

  void put(const std::string& key, std::string_view bytes) {
    site.put("bucket", key, bytes).take();
  }
  std::string get(const std::string& key) {
    const auto bytes = site.get("bucket", key);
    return bytes ? *bytes : "absent";
  }
  Timestamp moment() {
    site.clock().advance(std::chrono::seconds(1));
    const Timestamp now = site.clock().now();
    site.clock().advance(std::chrono::seconds(1));
    return now;
  }
  History history() { return {site.store(), fence, inodes, site.clock()}; }

  TestStore site;
  RacingFence fence;
  InodeCache inodes{"", site.logger()};
};

TEST_CASE_FIXTURE(RestoreFixture,
                  "a restore that a power cut interrupted is finished by the next") {
  constexpr int kFiles = 300;
  for (int number = 0; number < kFiles; ++number) put(concat(number), concat("old ", number));
  const Timestamp then = moment();
  for (int number = 0; number < kFiles; ++number) put(concat(number), "new");

  uint64_t restored_first = 0;
  const auto give_up = [&](const RestoreReport& report) -> Result<void> {
    restored_first = report.files_restored;
    if (restored_first == 0) return {};
    return Error{ErrorCode::kUnavailable, "interrupted"};
  };
  CHECK(history()
            .restore_tree(kWholeBucket, then, {.progress = give_up})
            .is(ErrorCode::kUnavailable));
  CHECK(restored_first < kFiles);
  site.cut_power();
  site.restart();

  CHECK(history().restore_tree(kWholeBucket, then, {})->files_restored == kFiles - restored_first);
  for (int number = 0; number < kFiles; ++number) {
    CHECK(get(concat(number)) == concat("old ", number));
    CHECK(site->versions("bucket", concat(number))->size() == 3);
  }
}

TEST_CASE_FIXTURE(RestoreFixture, "restoring a name touches no name that merely starts alike") {
  const std::vector<std::string> beside = {"dir.txt", "dir0", "dir2/file"};
  for (const std::string& key : beside) put(key, "old");
  put("dir/file", "old");
  const Timestamp then = moment();
  for (const std::string& key : beside) put(key, "new");
  put("dir/file", "new");

  CHECK(history().restore_tree({"bucket", "dir/", true}, then, {})->files_restored == 1);
  CHECK(get("dir/file") == "old");
  for (const std::string& key : beside) CHECK(get(key) == "new");
}

TEST_CASE_FIXTURE(RestoreFixture, "of a file and a directory with one key, only one is restored") {
  put("name", "old");
  put("name/inner", "old");
  const Timestamp then = moment();
  put("name", "new");
  put("name/inner", "new");

  history().restore_tree({"bucket", "name"}, then, {}).take();
  CHECK(get("name") == "old");
  CHECK(get("name/inner") == "new");
}

TEST_CASE_FIXTURE(RestoreFixture, "a file whose old versions are gone is not taken to be new") {
  const VersionId first = site.put("bucket", "expired", "old")->version;
  const Timestamp then = moment();
  put("expired", "all that is left");
  put("added", "new");
  site.commit(RemoveVersion{"bucket", "expired", first}).take();

  const RestoreReport report = history().restore_tree(kWholeBucket, then, {}).take();
  CHECK(report.unknown == std::vector<std::string>{"bucket/expired"});
  CHECK(get("expired") == "all that is left");
  CHECK(get("added") == "absent");
}

TEST_CASE_FIXTURE(RestoreFixture, "a write that races a restore stays in the history") {
  put("file", "old");
  const Timestamp then = moment();
  put("file", "new");
  fence.before_lease = [this] { put("file", "racing"); };

  history().restore_tree(kWholeBucket, then, {}).take();
  CHECK(get("file") == "old");
  CHECK(*site.get("bucket", "file", site->versions("bucket", "file")->at(1).id) == "racing");
}

}  // namespace
}  // namespace xlfs
