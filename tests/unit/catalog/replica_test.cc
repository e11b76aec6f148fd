#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "engine/base/text.h"
#include "tests/support/catalog/avro_writer.h"
#include "tests/support/catalog/catalog_site.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;
using catalog::Kind;
using catalog::Role;

struct SitePair {
  explicit SitePair(bool is_strict, uint64_t seed = 1) : replica(Role::kReplica, seed) {
    replica.set_strict(is_strict);
  }

  // Gives the replica every outstanding change, except those whose keys contain `except`.
  void deliver(std::string_view except = "\n") {
    for (const Change& change : primary.take_changes()) outstanding.push_back(change);
    std::erase_if(outstanding, [&](const Change& change) {
      return change.key.find(except) == std::string::npos && replica.receive(primary, change);
    });
    replica.scan();
  }

  bool is_current(const std::string& table) {
    return replica.shown()[table] == primary.shown().at(table);
  }

  // Promotes the replica by the same steps as the class Failover.
  void fail_over() {
    replica.context().role = Role::kPromoting;
    replica.cycle();
    replica.warehouse().save().take();
    replica.context().role = Role::kPrimary;
    replica.warehouse().prepare().take();
  }

  CatalogSite primary{Role::kPrimary};
  CatalogSite replica;
  std::vector<Change> outstanding;
};

// Random work on a primary, and what a replica may show of it.
class Workload {
 public:
  Workload(CatalogSite& site, std::mt19937_64& random) : site_(site), random_(random) {
    for (int i = 0; i < 3; ++i) create(concat('t', i));
  }

  void step() {
    const size_t index = live_[random_() % live_.size()];
    TableWriter& table = *tables_[index];
    const size_t other = live_[random_() % live_.size()];
    const uint64_t choice = random_() % 10;
    if (choice < 3 && other != index) {
      const std::vector commits = {table.append(), tables_[other]->overwrite()};
      site_.catalog().commit(Kind::kTable, commits).take();
      transactions_.push_back({note(index), note(other)});
      return;
    }
    if (choice == 3) {
      site_.catalog().drop(Kind::kTable, table.name, false).take();
      std::erase(live_, index);
      return create(table.name.leaf);
    }
    if (choice == 4) {
      const catalog::Name to{{"db"}, concat('r', ++clock_)};
      site_.catalog().rename(Kind::kTable, table.name, to).take();
      const std::string freed = std::exchange(table.name, to).leaf;
      if (live_.size() < 5) create(freed);
      return;
    }
    if (choice < 7) {
      table.expire();
    } else {
      table.commit(choice == 7 ? table.overwrite() : table.append());
    }
    note(index);
  }

  void check(CatalogSite& replica) {
    std::map<size_t, uint64_t> reached;
    if (!replica.warehouses().find(kLake)) return;
    replica.warehouse().prepare().take();
    for (const catalog::Entry& entry : replica.warehouse().pointers().all()) {
      if (entry.kind != Kind::kTable) continue;
      const Version& version = versions_.at(entry.metadata_key);
      REQUIRE(replica.store().get("lake", entry.metadata_key));
      for (const std::string& key : version.needed) REQUIRE(replica.store().get("lake", key));
      REQUIRE(version.time >= furthest_[version.table]);
      reached[version.table] = furthest_[version.table] = version.time;
    }
    for (const auto& [a, b] : transactions_) {
      const auto is_gone = [&](const Version& member) {
        return !reached.contains(member.table) &&
               std::count(live_.begin(), live_.end(), member.table) == 0;
      };
      if (is_gone(a) || is_gone(b)) continue;
      const auto has = [&](const Version& member) {
        return reached.contains(member.table) && reached[member.table] >= member.time;
      };
      REQUIRE(has(a) == has(b));
    }
  }

 private:
  struct Version {
    size_t table;
    uint64_t time;
    std::set<std::string> needed;
  };

  void create(const std::string& name) {
    live_.push_back(tables_.size());
    tables_.push_back(std::make_unique<TableWriter>(site_, name));
    note(live_.back());
  }

  Version note(size_t index) {
    const TableWriter& table = *tables_[index];
    const std::string key = site_.shown().at(table.name.leaf);
    return versions_.emplace(key, Version{index, ++clock_, table.needed}).first->second;
  }

  CatalogSite& site_;
  std::mt19937_64& random_;
  std::vector<std::unique_ptr<TableWriter>> tables_;
  std::vector<size_t> live_;
  uint64_t clock_ = 0;
  std::map<std::string, Version> versions_;
  std::vector<std::pair<Version, Version>> transactions_;
  std::map<size_t, uint64_t> furthest_;
};

TEST_CASE("in any order of arrival a strict replica shows only whole tables and transactions") {
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    SitePair sites(true, seed);
    Workload workload(sites.primary, random);
    std::vector<Change>& outstanding = sites.outstanding;
    const auto deliver_one = [&] {
      const auto change =
          outstanding.begin() + static_cast<ptrdiff_t>(random() % outstanding.size());
      if (sites.replica.receive(sites.primary, *change)) outstanding.erase(change);
      if (random() % 40 == 0) sites.replica.crash();
      if (random() % 3 > 0) sites.replica.scan();
      workload.check(sites.replica);
    };
    for (int step = 0; step < 24; ++step) {
      workload.step();
      for (const Change& change : sites.primary.take_changes()) outstanding.push_back(change);
      if (random() % 12 == 0) sites.primary.crash();
      for (uint64_t left = random() % 10; left > 0 && !outstanding.empty(); --left) deliver_one();
    }
    if (seed % 3 == 0) {
      // The primary is lost with the rest unsent.
      sites.fail_over();
      workload.check(sites.replica);
      continue;
    }
    for (int tries = 0; !outstanding.empty(); ++tries) {
      REQUIRE(tries < 5000);
      deliver_one();
    }
    sites.replica.scan();
    CHECK(sites.replica.shown() == sites.primary.shown());
    CHECK(sites.replica.warehouse().report().lags.empty());
  }
}

TEST_CASE("a transaction is held until its timeout, and then goes through table by table") {
  SitePair sites(true);
  TableWriter a(sites.primary, "a");
  TableWriter b(sites.primary, "b");
  sites.deliver();
  sites.primary.catalog().commit(Kind::kTable, std::vector{a.append(), b.append()}).take();
  sites.deliver(b.data_key);
  CHECK(sites.replica.reason("a") == "waiting for the other tables of a transaction");
  CHECK(sites.replica.reason("b") == "waiting for " + b.data_key);

  sites.replica.store().clock().advance(5h + 59min);
  sites.replica.crash();
  sites.replica.cycle();
  CHECK_FALSE(sites.is_current("a"));
  sites.replica.store().clock().advance(2min);
  sites.replica.cycle();
  CHECK(sites.is_current("a"));
  CHECK_FALSE(sites.is_current("b"));
}

TEST_CASE(
    "eventual takes a version with its manifest list, and strict or a failover takes it back") {
  SitePair sites(false);
  TableWriter a(sites.primary, "a");
  a.commit(a.append());
  const auto whole = sites.primary.shown();
  a.commit(a.append());
  sites.deliver(a.list_key);
  CHECK(sites.replica.shown() == whole);
  a.commit(a.append());
  const auto also_whole = sites.primary.shown();
  a.commit(a.append());
  sites.deliver(a.data_key);
  CHECK(sites.is_current("a"));

  SUBCASE("strict") {
    sites.replica.set_strict(true);
    sites.replica.scan();
  }
  SUBCASE("failover") {
    sites.fail_over();
    sites.replica.crash();
  }
  CHECK(sites.replica.shown() == also_whole);
}

TEST_CASE("expiry waits until the replica has moved on, for old snapshots too") {
  for (const bool is_strict : {false, true}) {
    SitePair sites(is_strict);
    TableWriter a(sites.primary, "a");
    a.commit(a.append());
    const std::string old_data = a.data_key;
    a.commit(a.overwrite());
    sites.deliver();
    a.expire();
    sites.deliver(catalog::kCatalogPrefix);
    CHECK(sites.replica.store().get("lake", old_data));
    sites.deliver();
    sites.deliver();
    CHECK(sites.outstanding.empty());
    CHECK(sites.replica.store().get("lake", old_data).is(ErrorCode::kNotFound));
  }
}

TEST_CASE("a bad file holds back its own table with a reason, until it is replaced") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"metadata", "not valid JSON"},
      {"list", "cut short"},
      {"manifest", "cut short"},
      {"data", "with 2 of 4 bytes"},
      {"path", "s3://elsewhere/m is outside the warehouse"}};
  for (const auto& [sort, reason] : cases) {
    SitePair sites(true);
    TableWriter a(sites.primary, "a");
    TableWriter b(sites.primary, "b");
    a.commit(a.append());
    b.commit(b.append());
    const std::string key = std::map<std::string, std::string>{
        {"metadata", sites.primary.shown().at("a")},
        {"list", a.list_key},
        {"path", a.list_key},
        {"manifest", a.manifest_key},
        {"data", a.data_key}}.at(sort);
    const std::string good = *sites.primary.store().get("lake", key);
    const std::string bad = sort == "path" ? manifest_list_of({{"s3://elsewhere/m", 1, 1}})
                                           : good.substr(0, good.size() / 2);
    sites.primary.store().put("lake", key, bad).take();
    sites.deliver();
    const std::string given = sites.replica.reason("a");
    CAPTURE(given);
    CHECK(given.starts_with(key));
    CHECK(given.find(reason) != std::string::npos);
    CHECK_FALSE(sites.is_current("a"));
    CHECK(sites.is_current("b"));

    sites.primary.store().put("lake", key, good).take();
    sites.deliver();
    CHECK(sites.is_current("a"));
  }
}

TEST_CASE("a manifest is opened once, and a missing file is asked for when it is overdue") {
  SitePair sites(true);
  TableWriter a(sites.primary, "a");
  for (int i = 0; i < 3; ++i) a.commit(a.append());
  sites.deliver(a.data_key);
  const auto overdue = [&] {
    std::vector<std::string> keys;
    const auto take = [&](catalog::Follower& follower) { keys = follower.take_overdue(30min); };
    sites.replica.warehouse().follow(take).take();
    return keys;
  };
  CHECK(overdue().empty());
  sites.replica.store().clock().advance(31min);
  sites.replica.cycle();
  CHECK(overdue() == std::vector{a.data_key});
  CHECK(overdue().empty());
  sites.deliver();
  sites.replica.cycle();
  CHECK(sites.is_current("a"));
  CHECK(sites.replica.warehouse().report().manifests_opened == 3);
}

TEST_CASE("after a failover the old primary's unsent commits never come back") {
  SitePair sites(true);
  TableWriter a(sites.primary, "a");
  a.commit(a.append());
  sites.deliver();
  const auto replicated = sites.primary.shown();
  a.commit(a.append());
  const TableWriter unsent(sites.primary, "unsent");
  sites.fail_over();

  // The roles swap, and then swap again with the old records delivered after all.
  sites.primary.context().role = Role::kReplica;
  for (const Change& change : sites.replica.take_changes()) {
    sites.primary.receive(sites.replica, change);
  }
  sites.primary.scan();
  CHECK(sites.primary.shown() == replicated);
  sites.primary.context().role = Role::kPrimary;
  CHECK(sites.primary.shown() == replicated);
  sites.replica.context().role = Role::kReplica;
  sites.deliver();
  CHECK(sites.replica.shown() == replicated);
}

TEST_CASE("a table whose rename never arrived keeps its rows under another name") {
  SitePair sites(true);
  TableWriter a(sites.primary, "a");
  a.commit(a.append());
  sites.deliver();
  const std::string first = sites.primary.shown().at("a");
  sites.primary.catalog().rename(Kind::kTable, a.name, {{"db"}, "b"}).take();
  sites.primary.take_changes();
  const TableWriter second(sites.primary, "a");
  sites.deliver();
  CHECK(sites.is_current("a"));
  sites.fail_over();
  const auto shown = sites.replica.shown();
  REQUIRE(shown.size() == 2);
  CHECK(shown.rbegin()->first.starts_with("a_displaced_"));
  CHECK(shown.rbegin()->second == first);
}

TEST_CASE("a drop that a paused replica has only counted is not lost in a crash") {
  SitePair sites(true);
  const TableWriter table(sites.primary, "t");
  sites.deliver();
  catalog::Settings paused = sites.replica.context().settings();
  paused.scan_interval = 1h;
  sites.replica.context().set_settings(paused);

  sites.primary.catalog().drop(Kind::kTable, table.name, false).take();
  for (const Change& change : sites.primary.take_changes())
    CHECK(sites.replica.receive(sites.primary, change));
  sites.replica.warehouse().attend().take();
  sites.replica.warehouse().save().take();
  sites.replica.crash();
  CHECK(sites.replica.shown().contains("t"));
  sites.replica.cycle();
  CHECK(sites.replica.shown().empty());
}

}  // namespace
}  // namespace xlfs
