#include <doctest/doctest.h>

#include "engine/scan/purge.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

// Changes a few large files in place, in all the ways that make patches, and remembers the bytes of
// each version that this has stored.
class PatchModel {
 public:
  explicit PatchModel(uint64_t seed)
      : random_(seed),
        site_(seed % 3 == 0 ? Versioning::kOff : Versioning::kEnabled,
              {.seed = seed, .encrypts = seed % 2 == 0},
              {.timers = false, .max_unsettled_bytes = seed % 4 == 1 ? 64 * kKiB : 64 * kMiB}) {}

  void step() {
    const std::string name(1, static_cast<char>('a' + pick(3)));
    const uint64_t choice = pick(100);
    INFO(name, ", choice ", choice);
    if (!files_.contains(name)) return replace(name, pattern_bytes(pick(3 * kMiB), random_()));
    if (choice < 50) return change_in_place(name);
    if (choice < 55) return replace(name, edited(files_[name]));
    if (choice < 59) return rename(name, std::string(1, static_cast<char>('a' + pick(3))));
    if (choice < 63) return close(name);
    if (choice < 84) return settle();
    if (choice < 90) return site_.store()->maintain().take();
    if (choice < 94) return remove_an_old_version(name);
    if (choice < 95) return purge_history();
    crash(choice);
  }

  void finish() {
    settle();
    for (const auto& [place, hash] : versions_) {
      const auto bytes = site_.store().get(TestSite::kBucket, place.first, place.second);
      if (!bytes.is(ErrorCode::kNoSuchVersion, ErrorCode::kNotFound))
        REQUIRE(std::hash<std::string>()(*bytes) == hash);
    }
    site_.store()->fold_all({}).take();
    CHECK(site_.store()->status().unfolded.files == 0);
    check_files();
    CHECK(site_.store()->heal({.deep = true}, {})->counts.keys_healed == 0);

    for (const auto& [name, bytes] : files_) {
      close(name);
      site_.apply({Step::Kind::kRemove, name}).take();
    }
    purge_history();
    site_.store()->maintain().take();
    for (const std::string& path : site_.store().drive(0).files(TestSite::kBucket))
      CHECK(path.ends_with("xl.meta"));
  }

  uint64_t patches_seen() const { return patches_seen_; }

 private:
  uint64_t pick(uint64_t count) { return random_() % count; }

  std::string edited(std::string bytes) {
    return bytes.replace(pick(bytes.size() + 1), pick(9000), pattern_bytes(pick(9000), random_()));
  }

  void change_in_place(const std::string& name) {
    if (!open_.contains(name)) open_[name] = site_.open(name);
    const NodeId file = open_[name];
    std::string& bytes = files_[name];
    const uint64_t kind = pick(12);
    const uint64_t offset = kind == 0 ? bytes.size() : pick(bytes.size() + 100 * kKiB);
    const uint64_t length = 1 + pick(pick(10) == 0 ? 1500 * kKiB : 9000);
    if (kind == 1) {
      site_.files().attributes.set_attributes(file, {.size_bytes = offset}).take();
      return bytes.resize(offset);
    }
    const std::string fresh =
        kind == 2 ? std::string(length, '\0') : pattern_bytes(length, random_());
    kind == 2 ? site_.files().data.allocate(file, offset, length, Allocation::kZero).take()
              : site_.files().data.write(file, offset, fresh).take();
    bytes.resize(std::max(bytes.size(), offset + length));
    bytes.replace(offset, length, fresh);
  }

  // As rsync does it.
  void replace(const std::string& name, std::string bytes) {
    const std::string temporary = concat('.', name, ".Ab12Cd");
    site_.write(temporary, bytes).take();
    files_[temporary] = std::move(bytes);
    if (pick(2) == 0) settle();
    rename(temporary, name);
  }

  void rename(const std::string& from, const std::string& to) {
    if (from == to) return;
    close(to);
    site_.apply({Step::Kind::kRename, from, to}).take();
    files_[to] = std::move(files_.extract(from).mapped());
    if (auto file = open_.extract(from)) open_[to] = file.mapped();
  }

  void close(const std::string& name) {
    const auto file = open_.extract(name);
    if (!file) return;
    site_.files().data.release(file.mapped(), true);
    site_.files().nodes.forget(file.mapped(), 1);
  }

  void settle() {
    site_.volume().sync().take();
    for (const auto& [name, bytes] : files_) {
      const auto open = site_.store()->open(TestSite::kBucket, name).take();
      patches_seen_ += open->version.patch ? 1 : 0;
      const auto known = stamps_.insert(open->version.stamp);
      if (!known.second) continue;
      REQUIRE((read_all(*open).take() == bytes));
      versions_[{name, open->version.id}] = std::hash<std::string>()(bytes);
    }
  }

  void remove_an_old_version(const std::string& name) {
    const auto versions = site_.store()->versions(TestSite::kBucket, name).take();
    if (versions.size() < 2) return;
    const VersionId id = versions[1 + pick(versions.size() - 1)].id;
    site_.store().commit(RemoveVersion{TestSite::kBucket, name, id}).take();
  }

  void purge_history() {
    site_.volume().sync().take();
    purge(site_.store().store(), site_.store().clock(), {TestSite::kBucket, "", true}, 0s).take();
  }

  void crash(uint64_t choice) {
    site_.fsync().take();
    choice % 2 == 0 ? site_.kill() : site_.cut_power();
    open_.clear();
    site_.start().take();
    check_files();
  }

  void check_files() {
    for (const auto& [name, bytes] : files_) REQUIRE((site_.read(name).take() == bytes));
  }

  std::mt19937_64 random_;
  TestSite site_;
  std::map<std::string, std::string> files_;
  std::map<std::string, NodeId> open_;
  std::set<Timestamp> stamps_;
  // The hash of each version's bytes.
  std::map<std::pair<std::string, VersionId>, size_t> versions_;
  uint64_t patches_seen_ = 0;
};

TEST_CASE("every version keeps its bytes through patches, merges, folds, removals and crashes") {
  for (uint64_t seed = 1; seed <= seed_count(6); ++seed) {
    PatchModel model(seed);
    for (int i = 0; i < 200; ++i) {
      INFO("seed ", seed, ", step ", i);
      model.step();
    }
    INFO("seed ", seed);
    model.finish();
    CHECK(model.patches_seen() > 10);
  }
}

}  // namespace
}  // namespace xlfs
