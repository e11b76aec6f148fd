#include "peersync/group/bucket_receiver.h"

#include <algorithm>

#include "engine/base/time_format.h"
#include "engine/meta/bucket_metadata.h"
#include "engine/meta/replication_marks.h"
#include "peersync/bucket/settings.h"
#include "peersync/group/minio_clock.h"
#include "peersync/group/shared_bucket.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/xml.h"
#include "peersync/replication/wire/bucket_removal.h"
#include "peersync/replication/wire/removed_buckets.h"

namespace xlfs {
namespace {

Result<void> commit_on_bucket(const SiteContext& site, const std::string& bucket, Batch batch) {
  const auto lease = XLFS_TRY(site.fence.lease({{bucket, "", true}}));
  XLFS_TRY(site.store.commit(std::move(batch)));
  return {};
}

Result<void> remove_bucket(const SiteContext& site, const std::string& bucket) {
  Result<void> removed = commit_on_bucket(site, bucket, {Writer::kPeer, {RemoveBucket{bucket}}});
  if (!removed.is(ErrorCode::kNotEmpty) || !XLFS_TRY(holds_only_kept_versions(site.store, bucket)))
    return removed;
  site.logger.warn("a peer has removed the bucket ", bucket,
                   "; its past stays here until it expires or is purged");
  XLFS_TRY(site.store.commit(
      {Writer::kPeer,
       {SetBucketSetting{
           bucket, std::string(kRemovedByPeerSetting), {"true", site.clock.now()}}}}));
  return {};
}

// MinIO forces a removal that this site missed. Only the versions that MinIO had are destroyed. A
// version that is still owed keeps the bucket here, and brings it back on MinIO.
Result<void> force_out_bucket(const SiteContext& site, const std::string& bucket) {
  const std::vector<Uuid> peers = site.store.peers();
  const auto was_shared = [&](const ObjectVersion& version) {
    if (marks::is_owed(version, peers, bucket)) return false;
    const auto terms = marks::parse_terms(value_of(version.system, marks::kReplicationStatus));
    return marks::is_replica(version) || marks::overall_status(terms) == marks::kCompleted;
  };
  XLFS_TRY(
      remove_versions(site.store, site.fence, bucket, Writer::kPeer, site.clock.now(), was_shared));
  return remove_bucket(site, bucket);
}

Result<void> make_as_asked(const SiteContext& site, const std::string& name,
                           const http::Request& request) {
  const Timestamp created_at =
      parse_rfc3339(request.parameter("createdAt")).value_or(site.clock.now());
  BucketInfo bucket{name, created_at};
  const auto present = site.store.bucket(name);
  // The lock setting gets the earliest date, so that the real configuration replaces it.
  if (request.parameter("lockEnabled") == "true" && !(present && present->object_lock)) {
    bucket.settings.emplace(settings::kObjectLock, object_lock_enabled(from_unix_ns(1)));
  }
  return take_bucket(site, bucket, Writer::kPeer);
}

Result<void> check_stays_versioned(const Json& item) {
  const std::string document = from_base64(text_at(item, "versioningConfig")).value_or("");
  const auto wanted = parse_xml(document, "VersioningConfiguration");
  if (document.empty() || (wanted && wanted->text_of("Status") == "Enabled")) return {};
  return not_implemented("suspending versioning on a site with a peer");
}

Result<std::string> document_in(const Json& item, const MinioSetting& setting) {
  const Json& value = member_at(item, setting.item_field);
  if (value.is_null()) return std::string();
  if (setting.name == settings::kPolicy)
    return iam::format_policy(XLFS_TRY(iam::parse_policy(dump_json(value))));
  if (is_json(setting))
    return count_at(value, "quota") == 0 && count_at(value, "size") == 0 ? "" : dump_json(value);
  auto document = from_base64(text_at(item, setting.item_field));
  if (!document) return invalid(setting.item_field, " must be in base64");
  return std::move(*document);
}

}  // namespace

Result<void> take_bucket(const SiteContext& site, const BucketInfo& theirs, Writer writer,
                         const Gaps& gaps) {
  const std::string& name = theirs.name;
  XLFS_TRY(check_bucket_name(name));
  Batch changes{writer};
  for (const auto& [setting, value] : theirs.settings) {
    if (!is_shared_setting(setting) || (setting == settings::kObjectLock && value.document.empty()))
      continue;
    changes.operations.emplace_back(SetBucketSetting{name, setting, value});
  }
  if (site.store.bucket(name).is(ErrorCode::kNoSuchBucket)) {
    const auto removed = XLFS_TRY(removed_bucket(site.store, name));
    if (writer == Writer::kPeer && removed && removed->created_at == theirs.created_at) return {};
    // Make it in one batch, so that the bucket never exists without its lock or encryption.
    Batch making = changes;
    making.operations.insert(making.operations.begin(),
                             {MakeBucket{name, theirs.created_at}, forget_removed_bucket(name)});
    // The history that the sender no longer has will never arrive, so record it as gaps.
    if (!gaps.empty()) making.operations.emplace_back(gaps_record(name, gaps, site.clock.now()));
    auto made = commit_on_bucket(site, name, std::move(making));
    if (!made.is(ErrorCode::kExists)) return made;
  }
  const BucketInfo own = XLFS_TRY(bucket_without_namesake(site.store, name));
  if (!own.document(kRemovedByPeerSetting).empty()) {
    if (own.created_at == theirs.created_at) return {};
    changes.operations.emplace_back(
        SetBucketSetting{name, std::string(kRemovedByPeerSetting), {"", site.clock.now()}});
  }
  if (!changes.operations.empty()) XLFS_TRY(site.store.commit(std::move(changes)));
  return {};
}

Result<void> take_bucket_operation(const SiteContext& site, const http::Request& request) {
  const std::string bucket(request.parameter("bucket"));
  const std::string_view operation = request.parameter("operation");
  XLFS_TRY(check_bucket_name(bucket));
  if (operation == "make-with-versioning") return make_as_asked(site, bucket, request);
  if (operation == "configure-replication") {
    // Every bucket replicates to every peer, so there is only its existence to confirm.
    XLFS_TRY(site.store.bucket(bucket));
    return {};
  }
  // The tombstone stays, since MinIO does not know which other sites still need it.
  if (operation == "purge-deleted-bucket") return {};
  if (operation != "delete-bucket" && operation != "force-delete-bucket")
    return not_implemented("the bucket operation ", operation);
  if (request.sealed_by && writing_term_of_caller(request) < site.replicator.standing().term &&
      site.store.bucket(bucket)) {
    return Error(ErrorCode::kNotEmpty,
                 "the bucket stays, since another site has been promoted since it was removed");
  }
  auto removed =
      operation == "delete-bucket" ? remove_bucket(site, bucket) : force_out_bucket(site, bucket);
  return removed.is(ErrorCode::kNoSuchBucket) ? Result<void>() : removed;
}

Result<void> take_minio_setting(const SiteContext& site, const http::Request& request,
                                std::string_view body) {
  const Json item = XLFS_TRY(parse_json(body));
  const std::string type = text_at(item, "type");
  if (type == "version-config") return check_stays_versioned(item);
  const auto setting = std::ranges::find(kMinioSettings, type, &MinioSetting::type);
  if (setting == kMinioSettings.end()) return not_implemented("the bucket setting " + type);
  BucketInfo theirs{text_at(item, "bucket")};
  XLFS_TRY(check_bucket_name(theirs.name));
  const BucketInfo bucket = XLFS_TRY(site.store.bucket(theirs.name));
  const BucketSetting old = setting_of(bucket, setting->name);
  BucketSetting given{XLFS_TRY(document_in(item, *setting)), time_at(item, "updatedAt")};
  if (given.document == old.document) return {};
  if (!given.document.empty())
    XLFS_TRY(check_minio_setting(site.store, setting->name, given.document));
  // MinIO's heal sends some settings undated, having just compared the dates itself. An undated
  // item may unset the tags, but no other setting.
  const bool is_undated = given.updated_at == Timestamp();
  if (is_undated && given.document.empty() && setting->name != settings::kTagging) return {};
  if (is_undated || is_fresh_from_minio(request, given.updated_at)) {
    given.updated_at =
        std::max(is_undated ? site.clock.now() : given.updated_at, old.updated_at + 1ns);
  }
  theirs.created_at = bucket.created_at;
  theirs.settings.emplace(setting->name, std::move(given));
  return take_bucket(site, theirs, Writer::kPeer);
}

}  // namespace xlfs
