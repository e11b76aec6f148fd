#include "peersync/replication/bucket_removal.h"

#include "engine/base/text.h"
#include "engine/metadata_keys.h"

namespace xlfs {

Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer,
                             const std::function<bool(const ObjectVersion&)>& doomed) {
  const auto lease = XLFS_TRY(fence.lease({{bucket, "", true}}));
  ListQuery query{.bucket = bucket, .all_versions = true};
  for (bool more = true; more;) {
    const ListPage page = XLFS_TRY(store.list(query));
    more = page.truncated && !page.entries.empty();
    Batch batch{writer};
    // The next page starts after the last version that stays, since the others will be gone.
    for (const ListEntry& entry : page.entries) {
      const ObjectVersion& version = *entry.version;
      const bool tombstone = version.delete_marker && entry.key.ends_with('/');
      if (tombstone || entry.key.starts_with(keys::kRecordPrefix) || !doomed(version)) {
        query.after_key = entry.key;
        query.after_version = version.id;
      } else {
        batch.operations.emplace_back(
            RemoveVersion{bucket, entry.key, version.id, writer != Writer::kPeer});
      }
    }
    if (!batch.operations.empty()) XLFS_TRY(store.commit(std::move(batch)));
  }
  return {};
}

}  // namespace xlfs
