#include <doctest/doctest.h>

#include <cerrno>
#include <cstdlib>

#include "engine/base/text.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

// Random writes against a map, while one drive at a time misbehaves and the power comes and goes.
class Model {
 public:
  explicit Model(uint64_t seed)
      : random_(seed),
        site_({.drives = 4 + static_cast<int>(seed % 3),
               .parity = 2,
               .seed = seed,
               .encrypts = seed % 4 >= 2}) {
    site_.make_bucket("books", seed % 2 == 0 ? Versioning::kOff : Versioning::kEnabled);
  }

  void run(bool changes_pools) {
    for (int round = 0; round < 12; ++round) {
      if (changes_pools) change_pools();
      FaultyDrive& victim = site_.drive(pick_drive());
      const MemoryTree earlier = victim.snapshot();
      write_some();
      break_drive(victim, earlier);
      write_some();
      if (pick(2) == 0) crash();
      check();
      victim.set_fault({});
      victim.vanish(false);
      if (pick(3) == 0) crash();
      write_some();
      REQUIRE(site_->heal({}, {}).take().unhealed_drives.empty());
      check();
    }
    const std::vector<int> lost{pick_drive(), pick_drive()};
    site_.cut_power();
    site_.lose_drives(lost);
    site_.restart();
    check();
  }

 private:
  uint64_t pick(uint64_t count) { return random_() % count; }
  std::string pick_key() { return std::array{"a", "a/b", "c/d/e", "c/f", "g"}[pick(5)]; }

  int pick_drive() {
    const std::vector<DriveStatus> drives = site_->status().drives;
    return parse_integer<int>(drives[pick(drives.size())].path.substr(1)).value();
  }

  void change_pools() {
    std::vector<PoolStatus> pools = site_->status().pools;
    std::erase_if(pools, [](const PoolStatus& pool) { return pool.state > PoolState::kDraining; });
    const bool drains = pick(4) != 0;
    if (pools.size() == 1 || (pools.size() == 2 && pick(3) == 0)) {
      site_.add_pool(4 + static_cast<int>(pick(3)), 2);
    } else if (const auto set = site_->set_draining(pools[pick(pools.size())].number, drains);
               !set) {
      REQUIRE(set.error().message.starts_with("no other pool could take the files"));
    }
    site_->discard_unrecovered_parts();
  }

  void break_drive(FaultyDrive& drive, const MemoryTree& earlier) {
    const uint64_t kind = pick(5);
    if (kind == 0) return drive.vanish();
    if (kind == 1) return drive.replace();
    if (kind == 2) return drive.replace(earlier);
    drive.set_fault([kind, left = pick(60)](FaultyDrive::Call call, const std::string&) mutable {
      if (left > 0) return --left, 0;
      if (kind == 3) return EIO;
      return call == FaultyDrive::Call::kWrite ? ENOSPC : 0;
    });
  }

  PartPtr stage(const std::string& bytes) {
    const auto writer = site_->stage({.encrypt = site_->can_encrypt(), .part_number = 1}).take();
    writer->append(bytes).take();
    return writer->finish().take();
  }

  void write_some() {
    for (uint64_t left = pick(8); left > 0; --left) {
      const std::string key = pick_key();
      const std::string other = pick_key();
      const std::string bytes = pattern_bytes(pick(8) == 0 ? 270 * kKiB : pick(20'000), random_());
      const uint64_t kind = pick(6);
      if (kind == 0) {
        site_.erase("books", key).take();
        expected_.erase(key);
      } else if (kind == 1 && key != other && expected_.contains(other)) {
        PutVersion moved = site_.put_of("books", key, {});
        moved.encrypt = site_->can_encrypt();
        moved.same_bytes_as = site_->open("books", other).take();
        site_->commit({Writer::kMount, {moved, DeleteKey{"books", other}}}).take();
        expected_[key] = expected_.extract(other).mapped();
      } else if (kind == 2) {
        site_.commit(site_.put_of("books", key, {stage(bytes), site_->zeros(99)})).take();
        expected_[key] = bytes + std::string(99, '\0');
      } else if (kind == 3) {
        std::ignore = site_->maintain();
      } else {
        site_.put("books", key, bytes).take();
        expected_[key] = bytes;
      }
    }
  }

  void crash() {
    site_.cut_power();
    site_.restart();
  }

  void check() {
    std::map<std::string, std::string> found;
    const ListPage page = site_->list({"books"}).take();
    for (const ListEntry& entry : page.entries)
      found[entry.key] = site_.get("books", entry.key).take();
    REQUIRE((found == expected_));
    uint64_t used = 0;
    const ListPage all = site_->list({.bucket = "books", .all_versions = true}).take();
    for (const ListEntry& entry : all.entries) used += entry.version->size_bytes;
    REQUIRE(site_->used_bytes("books") == used);
  }

  std::mt19937_64 random_;
  TestStore site_;
  std::map<std::string, std::string> expected_;
};

TEST_CASE("the store agrees with a map through random drive faults and power cuts") {
  for (uint64_t seed = 0; seed < seed_count(24); ++seed) {
    CAPTURE(seed);
    Model(seed).run(false);
  }
}

TEST_CASE("the same holds while pools are added and drained") {
  for (uint64_t seed = 0; seed < seed_count(6); ++seed) {
    CAPTURE(seed);
    Model(seed).run(true);
  }
}

}  // namespace
}  // namespace xlfs
