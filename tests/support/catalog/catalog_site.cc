#include "tests/support/catalog/catalog_site.h"

#include "engine/base/text.h"
#include "tests/support/catalog/avro_writer.h"

namespace xlfs {
namespace {

using catalog::Kind;

constexpr std::string_view kNewTable = R"({"schema":{"type":"struct","fields":[
  {"id":1,"name":"n","type":"long","required":false}]}})";
// Snapshot ids that a double cannot tell apart.
constexpr int64_t kFirstSnapshot = INT64_MAX - 1000;

std::string uri_of(std::string_view key) {
  return concat("s3://", kLake, '/', key);
}

}  // namespace

CatalogSite::CatalogSite(catalog::Role role, uint64_t seed) : store_({.drives = 1, .seed = seed}) {
  start(role, catalog::settings_from({{"replica_catalog_workers", "2"}}));
  if (role != catalog::Role::kPrimary) {
    store_.make_bucket(std::string(kLake), Versioning::kEnabled);
    return;
  }
  warehouses_->create(std::string(kLake), false).take();
  catalog().create_namespace({"db"}, {}).take();
}

void CatalogSite::start(catalog::Role role, const catalog::Settings& settings) {
  context_.emplace(store_.store(), store_.clock(), store_.logger());
  context_->role = role;
  context_->set_settings(settings);
  warehouses_.emplace(*context_, [] {});
  warehouses_->attach().take();
}

void CatalogSite::set_strict(bool is_strict) {
  catalog::Settings settings = context_->settings();
  settings.is_strict = is_strict;
  context_->set_settings(settings);
}

void CatalogSite::crash() {
  const catalog::Role role = context_->role;
  const catalog::Settings settings = context_->settings();
  store_.power().fail_now();
  warehouses_.reset();
  store_.cut_power();
  store_.start().take();
  start(role, settings);
}

void CatalogSite::scan() {
  if (warehouses_->find(kLake)) warehouse().follow().take();
}

void CatalogSite::cycle() {
  warehouse().follow(&catalog::Follower::look_at_everything).take();
}

std::map<std::string, std::string> CatalogSite::shown() {
  std::map<std::string, std::string> tables;
  if (!warehouses_->find(kLake)) return tables;
  const auto names = catalog().list(Kind::kTable, {"db"}, {});
  for (const std::string& name : names ? *names : std::vector<std::string>()) {
    tables[name] = catalog().find(Kind::kTable, {{"db"}, name}, "")->metadata_key;
  }
  return tables;
}

std::string CatalogSite::reason(std::string_view table) {
  for (const catalog::Lag& lag : warehouse().report().lags) {
    if (lag.latest.name.leaf == table) return lag.reason;
  }
  return "";
}

bool CatalogSite::receive(CatalogSite& from, const Change& change) {
  const Replica replica{change.version, change.stamp};
  Operation operation = DeleteKey{change.bucket, change.key, change.stamp, {}, replica};
  if (change.kind == Change::Kind::kVersionAdded) {
    const auto bytes = from.store().get(change.bucket, change.key, change.version);
    // A version that was removed before it could be sent.
    if (!bytes) return true;
    PutVersion put = store_.put_of(change.bucket, change.key, {store_.part(*bytes).take()});
    put.replica = replica;
    operation = std::move(put);
  } else {
    std::optional<VersionId> removed;
    if (change.kind == Change::Kind::kVersionRemoved) {
      removed = change.version;
      operation = RemoveVersion{change.bucket, change.key, change.version, false};
    }
    const auto admitted = warehouses_->admit_removal(change.bucket, change.key, removed);
    if (admitted.is(ErrorCode::kBusy)) return false;
    admitted.take();
  }
  store_->commit({Writer::kPeer, {std::move(operation)}}).take();
  return true;
}

std::vector<Change> CatalogSite::take_changes() {
  std::vector<Change> changes;
  for (const CommittedBatch& batch : store_->changes(taken_, SIZE_MAX).take()) {
    taken_ = batch.id;
    for (const Change& change : batch.changes) {
      if (batch.writer != Writer::kPeer && change.bucket == kLake &&
          (change.kind == Change::Kind::kVersionAdded ||
           change.kind == Change::Kind::kDeleteMarkerAdded ||
           change.kind == Change::Kind::kVersionRemoved)) {
        changes.push_back(change);
      }
    }
  }
  return changes;
}

TableWriter::TableWriter(CatalogSite& site, std::string leaf)
    : name{{"db"}, std::move(leaf)}, site_(site) {
  site_.catalog().create(Kind::kTable, name, kNewTable, false).take();
  home_ = site_.catalog().find(Kind::kTable, name, "")->home;
}

std::string TableWriter::write(std::string_view sort, std::string_view bytes) {
  std::string key = concat(home_, sort, '-', snapshots_);
  site_.store().put(std::string(kLake), key, bytes).take();
  needed.insert(key);
  written_.insert(key);
  return key;
}

catalog::Commit TableWriter::append() {
  const int64_t id = kFirstSnapshot + ++snapshots_;
  needed.erase(list_key);
  data_key = write("data/s=x+y%2F", "rows");
  const std::string manifest =
      manifest_of({{uri_of(data_key), 4}}, {{uri_of(home_ + "long-gone"), 4}});
  manifest_key = write("manifest", manifest);
  manifests_.push_back({uri_of(manifest_key), manifest.size(), 2});
  list_key = write("list", manifest_list_of(manifests_));
  return {name, concat(R"({"requirements":[],"updates":[{"action":"add-snapshot","snapshot":{)",
                       R"("snapshot-id":)", id, R"(,"sequence-number":)", snapshots_,
                       R"(,"timestamp-ms":1,"manifest-list":")", uri_of(list_key),
                       R"(","summary":{"operation":"append","added-data-files":"1"}}},)",
                       R"({"action":"set-snapshot-ref","ref-name":"main","type":"branch",)",
                       R"("snapshot-id":)", id, "}]}")};
}

catalog::Commit TableWriter::overwrite() {
  needed.clear();
  manifests_.clear();
  return append();
}

void TableWriter::commit(const catalog::Commit& commit) {
  site_.catalog().commit(Kind::kTable, {&commit, 1}).take();
}

void TableWriter::expire() {
  std::string ids = "0";
  for (int64_t n = 1; n < snapshots_; ++n) ids += concat(',', kFirstSnapshot + n);
  commit({name, concat(R"({"requirements":[],"updates":[{"action":"remove-snapshots",)",
                       R"("snapshot-ids":[)", ids, "]}]}")});
  for (const std::string& key : std::exchange(written_, needed)) {
    if (!needed.contains(key)) site_.store().erase(std::string(kLake), key).take();
  }
}

}  // namespace xlfs
