#include "catalog/warehouse/warehouses.h"

#include "catalog/warehouse/errors.h"
#include "engine/api/metadata_keys.h"

namespace xlfs::catalog {
namespace {

Result<void> admit_bucket_change(const WriteIntent& intent) {
  if (std::get_if<RemoveBucket>(intent.operation) != nullptr) {
    return api_error(ApiCode::kInvalidBucketState, intent.bucket,
                     " is a warehouse; use `xlfs tables warehouse delete`");
  }
  const auto* change = std::get_if<SetBucketSetting>(intent.operation);
  if (change != nullptr && change->name == enable_versioning("", {}).name &&
      change->setting.document.find("Enabled") == std::string::npos) {
    return api_error(ApiCode::kInvalidBucketState, "the versioning of a warehouse stays on");
  }
  return {};
}

}  // namespace

void Warehouses::detach() {
  if (!std::exchange(is_attached_, false)) return;
  context_.store.remove_listener(*this);
  context_.store.remove_guard(*this);
  for (const auto& warehouse : all()) warehouse->save_or_warn();
}

Result<void> Warehouses::attach() {
  context_.store.add_guard(*this);
  context_.store.add_listener(*this);
  is_attached_ = true;
  for (const BucketInfo& bucket : XLFS_TRY(context_.store.buckets())) {
    // One bad mark must not keep the site's files from being served.
    if (const auto found = refresh(bucket.name); !found)
      context_.logger.error(found.error().message);
  }
  return {};
}

Result<void> Warehouses::refresh(const std::string& bucket) {
  const std::lock_guard refresh_lock(refresh_mutex_);
  const auto bytes = BucketFiles(context_.store, bucket).read(kMarkKey);
  const auto mark = bytes ? decode_mark(*bytes) : bytes.error();
  const std::lock_guard lock(mutex_);
  if (mark.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket)) {
    warehouses_.erase(bucket);
    return {};
  }
  if (!mark) {
    const std::string key = concat(bucket, '/', kMarkKey);
    return Error(mark.error().code, key,
                 ", which makes it a warehouse, cannot be read: ", mark.error().message);
  }
  std::shared_ptr<Warehouse>& known = warehouses_[bucket];
  if (!known || known->mark().uuid != mark->uuid) {
    known = std::make_shared<Warehouse>(context_, bucket, *mark);
  }
  return {};
}

std::shared_ptr<Warehouse> Warehouses::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = warehouses_.find(name);
  return found == warehouses_.end() ? nullptr : found->second;
}

Result<std::shared_ptr<Warehouse>> Warehouses::get(std::string_view name) const {
  if (auto warehouse = find(name)) return warehouse;
  return api_error(kNoSuchWarehouse, "the warehouse ", name, " does not exist");
}

std::vector<std::shared_ptr<Warehouse>> Warehouses::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Warehouse>> all;
  for (const auto& [name, warehouse] : warehouses_) all.push_back(warehouse);
  return all;
}

Result<BatchId> Warehouses::create(const std::string& name, bool adopt_bucket) {
  if (!check_bucket_name(name) || name.find('.') != std::string::npos || name == "warehouses" ||
      name == "config") {
    return invalid(
        "a warehouse's name is 3 to 63 of a-z, 0-9 and '-', starts and ends with a letter "
        "or digit, and is none of config, minio and warehouses");
  }
  if (context_.role != Role::kPrimary) return not_primary();
  const std::lock_guard lock(change_mutex_);
  if (find(name)) return api_error(kAlreadyExists, "the warehouse ", name, " already exists");
  const auto lease = XLFS_TRY(context_.fence->lease({{name, "", true}}));
  auto bucket = context_.store.bucket(name);
  if (bucket && bucket->is_removed) bucket = Error(ErrorCode::kNoSuchBucket, "it has been removed");
  if (bucket && !adopt_bucket) {
    return api_error(kAlreadyExists, "the bucket ", name, " already exists; give ",
                     "upgrade-existing to make it a warehouse");
  }
  const Timestamp now = context_.clock.now();
  PutVersion mark = XLFS_TRY(
      BucketFiles(context_.store, name)
          .put(std::string(kMarkKey), encode(Mark{Uuid::random(), now, bucket.ok()}), now));
  mark.precondition = [](const ObjectVersion* current) -> Result<void> {
    if (current == nullptr || current->delete_marker) return {};
    return api_error(kAlreadyExists, "the bucket is marked as a warehouse already");
  };
  Batch batch;
  if (!bucket) batch.operations.emplace_back(MakeBucket{name, now});
  if (!bucket || bucket->versioning != Versioning::kEnabled) {
    batch.operations.emplace_back(enable_versioning(name, now));
  }
  batch.operations.emplace_back(std::move(mark));
  return XLFS_TRY(context_.store.commit(std::move(batch))).id;
}

Result<BatchId> Warehouses::remove(std::string_view name, bool keep_bucket) {
  const std::lock_guard lock(change_mutex_);
  const auto warehouse = XLFS_TRY(get(name));
  const std::string& bucket = warehouse->name();
  XLFS_TRY(warehouse->lead([&](Leader&) -> Result<void> {
    if (warehouse->pointers().has_contents({})) {
      return api_error(kWarehouseNotEmpty, "the warehouse ", name,
                       " still has namespaces; drop them first");
    }
    // A delete marker would go with the bucket, perhaps before it is sent, so remove the versions.
    Batch batch;
    for (const ObjectVersion& version : XLFS_TRY(context_.store.versions(bucket, kMarkKey))) {
      batch.operations.emplace_back(RemoveVersion{.bucket = bucket,
                                                  .key = std::string(kMarkKey),
                                                  .id = version.id,
                                                  .covers_if_held = true});
    }
    XLFS_TRY(context_.store.commit(std::move(batch)));
    warehouse->retire();
    return {};
  }));
  if (keep_bucket) return context_.store.last_batch();
  XLFS_TRY(remove_files(*warehouse, "", [](const std::string&) { return true; }));
  const auto lease = XLFS_TRY(context_.fence->lease({{bucket, "", true}}));
  return XLFS_TRY(context_.store.commit({.operations = {RemoveBucket{bucket}}})).id;
}

bool Warehouses::sends(std::string_view bucket) const {
  return context_.role == Role::kPrimary || !find(bucket);
}

Result<void> Warehouses::admit_removal(std::string_view bucket, std::string_view key,
                                       std::optional<VersionId> removed) {
  const auto warehouse = find(bucket);
  if (!warehouse || key.starts_with(keys::kRecordPrefix)) return {};
  if (removed) {
    const auto current = warehouse->files().stat(key);
    if (current.is(ErrorCode::kNotFound) || (current && current->id != *removed)) return {};
  }
  return warehouse->release(std::string(key));
}

Result<void> Warehouses::admit(const WriteIntent& intent) {
  const bool is_warehouse = find(intent.bucket) != nullptr;
  if (!is_warehouse && !intent.key.starts_with(kCatalogPrefix)) return {};
  const Role role = context_.role;
  switch (intent.writer) {
    case Writer::kMount:
      return Error(ErrorCode::kReadOnly, intent.bucket,
                   " is a warehouse, which the mount cannot change");
    case Writer::kClient:
      if (intent.key.empty()) return admit_bucket_change(intent);
      return role == Role::kPrimary ? Result<void>() : not_primary();
    case Writer::kPeer:
      // A primary accepts the mark of a warehouse that is new to it, so as to refuse the rest.
      if (takes_inbound(role) || intent.key.empty() || (!is_warehouse && intent.key == kMarkKey)) {
        return {};
      }
      return Error(ErrorCode::kReadOnly,
                   "it is a tables primary too, and takes no warehouse data; see xlfs-tables(7)");
    case Writer::kInternal:
      break;
  }
  return {};
}

void Warehouses::on_commit(const CommittedBatch& batch) {
  using enum Change::Kind;
  bool wakes = false;
  for (const Change& change : batch.changes) {
    const bool was_removed = change.kind == kDeleteMarkerAdded || change.kind == kVersionRemoved;
    if (!was_removed && change.kind != kVersionAdded && change.kind != kBucketRemoved) continue;
    if (change.kind == kBucketRemoved || change.key == kMarkKey) {
      if (const auto read = refresh(change.bucket); !read)
        context_.logger.error(read.error().message);
      wakes = true;
    } else if (const auto warehouse = follows(context_.role) ? find(change.bucket) : nullptr) {
      warehouse->note(change.key, was_removed);
      wakes = true;
    }
  }
  if (wakes) on_change_();
}

}  // namespace xlfs::catalog
