#include "catalog/admin/demotion.h"

#include "catalog/json/shape.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"

namespace xlfs::catalog {
namespace {

constexpr int kBackupFormat = 1;

std::string backup_document(const Warehouse& warehouse, Timestamp now) {
  Json entries = Json::array();
  for (const Entry& entry : warehouse.pointers().all()) {
    Json item = {{"type", std::string(noun_of(entry.kind))}, {"namespace", entry.name.space}};
    if (entry.kind == Kind::kNamespace) {
      item["properties"] = entry.properties;
    } else {
      item["name"] = entry.name.leaf;
      item["version"] = entry.version;
      item["metadata-location"] = warehouse.files().uri_of(entry.metadata_key);
    }
    entries.push_back(std::move(item));
  }
  return dump_json({{"format_version", kBackupFormat},
                    {"warehouse", warehouse.name()},
                    {"made-at", format_rfc3339(now)},
                    {"entries", std::move(entries)}});
}

// Removes a version on this site alone, and keeps a copy for the snapshots that show it.
Result<void> add_quiet_removal(const Context& context, const std::string& bucket,
                               const std::string& key, const VersionId& id,
                               std::vector<Operation>& operations) {
  const std::vector<ObjectVersion> entries = XLFS_TRY(context.store.entries(bucket, key));
  for (Operation& operation : XLFS_TRY(remove_but_keep(context.store, {bucket, key, id, false},
                                                       entries, {}, context.clock.now())))
    operations.push_back(std::move(operation));
  return {};
}

}  // namespace

Result<void> cancel_backlog(const Warehouse& warehouse) {
  const Context& context = warehouse.context();
  const std::string& bucket = warehouse.name();
  const std::vector<Uuid> peers = context.store.peers();
  const auto complete = [&](ObjectVersion& version) {
    for (const Uuid& peer : peers) {
      marks::set_status(version, peer, bucket, marks::kCompleted, context.clock.now());
    }
  };
  const auto lease = XLFS_TRY(context.fence->lease({{bucket, "", true}}));
  Result<void> planned;
  XLFS_TRY(warehouse.files().sweep(
      "", Writer::kPeer, [&](const std::string& key, auto entries, auto& operations) {
        for (const ObjectVersion& version : entries) {
          if (!marks::is_owed(version, peers, bucket)) continue;
          if (version.delete_marker || marks::is_hidden(version)) {
            if (planned) planned = add_quiet_removal(context, bucket, key, version.id, operations);
          } else {
            operations.emplace_back(UpdateVersion{bucket, key, version.id, complete});
          }
        }
      }));
  return planned;
}

Result<std::string> back_up(Warehouse& warehouse) {
  XLFS_TRY(warehouse.prepare());
  const Context& context = warehouse.context();
  const Timestamp now = context.clock.now();
  const std::string key = concat("catalog-backups/", format_rfc3339(now), ".json");
  PutVersion put = XLFS_TRY(warehouse.files().put(key, backup_document(warehouse, now), now));
  put.replica = Replica{VersionId{Uuid::random()}, now};
  const auto lease = XLFS_TRY(context.fence->lease({{warehouse.name(), key}}));
  XLFS_TRY(context.store.commit({Writer::kPeer, {std::move(put)}}));
  return warehouse.files().uri_of(key);
}

Result<void> yield_to(const Warehouse& warehouse, const ReplicaProgress* primary) {
  LocalStore& store = warehouse.context().store;
  const std::string& bucket = warehouse.name();
  Batch batch{Writer::kPeer};
  const auto remove_own = [&](const std::string& key) -> Result<void> {
    for (const ObjectVersion& version : XLFS_TRY(store.versions(bucket, key))) {
      if (marks::is_replica(version)) continue;
      XLFS_TRY(add_quiet_removal(warehouse.context(), bucket, key, version.id, batch.operations));
    }
    return {};
  };
  if (primary == nullptr || primary->warehouse != warehouse.mark().uuid) {
    XLFS_TRY(remove_own(std::string(kMarkKey)));
  } else {
    for (const Epoch& epoch : XLFS_TRY(warehouse.record_store().epochs())) {
      if (epoch.number < primary->epoch.number) continue;
      XLFS_TRY(remove_own(warehouse.record_store().key_of({epoch, 0})));
    }
  }
  if (!batch.operations.empty()) XLFS_TRY(store.commit(std::move(batch)));
  return {};
}

}  // namespace xlfs::catalog
