#include "peersync/replication/wire/bucket_removal.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"

namespace xlfs {

Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer, Timestamp now,
                             const std::function<bool(const ObjectVersion&)>& picks) {
  const auto lease = XLFS_TRY(fence.lease({{bucket, "", true}}));
  ListQuery query{.bucket = bucket, .all_versions = true};
  for (bool more = true; more;) {
    const ListPage page = XLFS_TRY(store.list(query));
    more = page.truncated && !page.entries.empty();
    Batch batch{writer};
    for (const ListEntry& entry : page.entries) {
      const ObjectVersion& version = *entry.version;
      const bool tombstone = version.delete_marker && entry.key.ends_with('/');
      const bool is_record =
          (writer == Writer::kPeer ? std::string_view(entry.key) : real_key_of(entry.key))
              .starts_with(keys::kRecordPrefix);
      // If this version is gone by then, the next page starts with what is left of its key.
      query.after_key = entry.key;
      query.after_version = version.id;
      if (tombstone || is_record || !picks(version)) continue;
      if (writer == Writer::kPeer) {
        const auto entries = XLFS_TRY(store.entries(bucket, entry.key));
        for (Operation& operation :
             XLFS_TRY(remove_but_keep(store, {bucket, entry.key, version.id, false}, entries,
                                      store.history_of(bucket), now))) {
          batch.operations.push_back(std::move(operation));
        }
      } else {
        batch.operations.emplace_back(
            RemoveVersion{.bucket = bucket,
                          .key = entry.key,
                          .id = version.id,
                          .tell_peers = !entry.key.starts_with(keys::kKeptPrefix),
                          .covers_if_held = true});
      }
    }
    if (!batch.operations.empty()) XLFS_TRY(store.commit(std::move(batch)));
  }
  return {};
}

Result<bool> holds_only_kept_versions(LocalStore& store, const std::string& bucket) {
  bool has_kept = false;
  bool has_others = false;
  XLFS_TRY(
      store.walk(bucket, "", "", [&](std::string_view key, std::span<const ObjectVersion> entries) {
        const auto counts = [key](const ObjectVersion& entry) {
          return !marks::is_hidden(entry) && !(entry.delete_marker && key.ends_with('/'));
        };
        if (!real_key_of(key).starts_with(keys::kRecordPrefix) &&
            std::ranges::any_of(entries, counts)) {
          (key.starts_with(keys::kKeptPrefix) ? has_kept : has_others) = true;
        }
        return !has_others;
      }));
  return has_kept && !has_others;
}

void remove_emptied_buckets(LocalStore& store) {
  const auto buckets = store.buckets();
  for (const BucketInfo& bucket : buckets ? *buckets : std::vector<BucketInfo>()) {
    if (bucket.document(kRemovedByPeerSetting).empty()) continue;
    // RemoveBucket would notice kept versions too, but it holds up all writes while it looks.
    const auto kept = store.list({.bucket = bucket.name,
                                  .prefix = std::string(keys::kKeptPrefix),
                                  .all_versions = true,
                                  .limit = 1});
    if (!kept || !kept->entries.empty()) continue;
    if (store.commit({Writer::kPeer, {RemoveBucket{bucket.name}}}).is(ErrorCode::kNotEmpty)) {
      // The bucket has been written to again, so it no longer counts as removed.
      const Timestamp later = bucket.settings.find(kRemovedByPeerSetting)->second.updated_at + 1ns;
      std::ignore = store.commit(
          {Writer::kPeer,
           {SetBucketSetting{bucket.name, std::string(kRemovedByPeerSetting), {"", later}}}});
    }
  }
}

}  // namespace xlfs
