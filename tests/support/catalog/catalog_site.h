#pragma once

#include <set>

#include "catalog/warehouse/catalog.h"
#include "catalog/warehouse/warehouses.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {

constexpr std::string_view kLake = "lake";

// A site's catalog on drives in memory, without threads or HTTP. Its warehouse is kLake, and its
// tables are in the namespace "db".
class CatalogSite {
 public:
  // A primary starts with the warehouse and the namespace, and a replica with an empty bucket.
  explicit CatalogSite(catalog::Role role, uint64_t seed = 1);

  TestStore& store() { return store_; }
  catalog::Context& context() { return *context_; }
  catalog::Warehouses& warehouses() { return *warehouses_; }
  catalog::Warehouse& warehouse() { return *warehouses_->find(kLake); }
  catalog::Catalog catalog() { return {warehouse(), anything_}; }

  void set_strict(bool is_strict);
  // Loses power, so that nothing is saved, and starts again in the same role.
  void crash();
  // What the scanner does when it is woken, and in a full cycle.
  void scan();
  void cycle();

  // The metadata file of each table that is shown, by name.
  std::map<std::string, std::string> shown();
  // Why a table is behind, or "".
  std::string reason(std::string_view table);

  // Takes one change of `from` as replication would. False if a removal was put off.
  bool receive(CatalogSite& from, const Change& change);
  // What this site has changed since the last call.
  std::vector<Change> take_changes();

 private:
  void start(catalog::Role role, const catalog::Settings& settings);

  const catalog::Permissions anything_;
  TestStore store_;
  std::optional<catalog::Context> context_;
  std::optional<catalog::Warehouses> warehouses_;
  BatchId taken_{};
};

// Writes a table's files as an Iceberg client does, and makes the commits that go with them.
class TableWriter {
 public:
  // Creates the table.
  TableWriter(CatalogSite& site, std::string name);

  // Each writes the files of a new snapshot.
  catalog::Commit append();
  catalog::Commit overwrite();
  // Commits the removal of all earlier snapshots, and deletes the files that only they needed.
  void expire();
  void commit(const catalog::Commit& commit);

  catalog::Name name;
  // The keys that the newest snapshot needs, and the last that were written of each sort.
  std::set<std::string> needed;
  std::string data_key;
  std::string manifest_key;
  std::string list_key;

 private:
  std::string write(std::string_view sort, std::string_view bytes);

  CatalogSite& site_;
  std::string home_;
  int64_t snapshots_ = 0;
  std::set<std::string> written_;
  std::vector<iceberg::NamedFile> manifests_;
};

}  // namespace xlfs
