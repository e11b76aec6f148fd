#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/catalog/catalog_site.h"

namespace xlfs {
namespace {

using catalog::Kind;
using catalog::Role;

TEST_CASE("a transaction is whole or absent after power fails at any write") {
  bool succeeded = false;
  for (uint64_t writes = 0; !succeeded; ++writes) {
    CAPTURE(writes);
    CatalogSite site(Role::kPrimary, writes);
    TableWriter a(site, "a");
    TableWriter b(site, "b");
    const std::vector commits = {a.append(), b.append()};
    const auto before = site.shown();
    site.store().power().fail_after(writes);
    succeeded = site.catalog().commit(Kind::kTable, commits).ok();
    site.crash();

    const auto after = site.shown();
    const bool happened = after.at("a") != before.at("a");
    CHECK(happened == (after.at("b") != before.at("b")));
    CHECK((happened || !succeeded));
    CHECK(site.catalog().load(Kind::kTable, a.name));
    CHECK(site.catalog().load(Kind::kTable, b.name));
  }
}

TEST_CASE("the pointers are a cache of the records") {
  CatalogSite site(Role::kPrimary);
  TableWriter a(site, "a");
  const TableWriter b(site, "b");
  site.warehouse().save().take();
  a.commit(a.append());
  site.catalog().drop(Kind::kTable, b.name, false).take();
  site.catalog().rename(Kind::kTable, a.name, b.name).take();
  const auto expected = site.shown();
  REQUIRE(expected.size() == 1);
  site.crash();
  CHECK(site.shown() == expected);
  site.store()->save_state("catalog-lake", "").take();
  site.crash();
  CHECK(site.shown() == expected);
}

TEST_CASE("a backfill brings a replica the tables whose records were lost") {
  for (const uint64_t lost : {0, 2}) {
    CAPTURE(lost);
    CatalogSite primary(Role::kPrimary);
    const TableWriter a(primary, "a");
    const TableWriter b(primary, "b");
    primary.warehouse().save().take();
    const std::string key =
        primary.warehouse().record_store().key_of({{1, primary.store()->deployment_id()}, lost});
    primary.store()
        .commit(RemoveVersion{"lake", key, primary.store()->stat("lake", key)->id})
        .take();
    primary.crash();

    CatalogSite replica(Role::kReplica);
    const auto deliver = [&] {
      for (const Change& change : primary.take_changes()) replica.receive(primary, change);
      replica.scan();
    };
    deliver();
    CHECK_FALSE(replica.shown().contains("a"));
    const auto restate = [&](const catalog::Name& name) {
      size_t count = 0;
      const auto work = [&](catalog::Leader& leader) -> Result<void> {
        count = XLFS_TRY(leader.restate_if_missing(name)).size();
        return {};
      };
      primary.warehouse().lead(work).take();
      return count;
    };
    CHECK(restate(a.name) == (lost == 0 ? 3 : 1));
    CHECK(restate(a.name) + restate(b.name) == 0);
    deliver();
    CHECK(replica.shown() == primary.shown());
  }
}

}  // namespace
}  // namespace xlfs
