#include "engine/store/table_loader.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/read/bucket_loader.h"
#include "engine/read/listing.h"

namespace xlfs {

Result<void> load_buckets(const CommitLog::Wiring& wiring, CommitLog& log) {
  Pools& pools = wiring.pools;
  const BucketPtr system = XLFS_TRY(wiring.buckets.find(keys::kSystemBucket));
  const std::vector<std::string> names = XLFS_TRY(find_bucket_names(pools, wiring.reader));
  if (!pools.is_one_set()) {
    // A pool that has just joined has none of them, and MinIO expects them on every drive.
    pools.write(pools.online(), [names](Drive& drive, SetId, int) -> Result<void> {
      for (const std::string& name : names) std::ignore = drive.make_directory(name);
      return {};
    });
  }
  log.usage().expect(names);
  BucketChanges found;
  for (const std::string& name : names) {
    found[name] = Bucket::make(
        XLFS_TRY(load_settings(wiring.opener, *system, name, pools.was_recovered(), wiring.logger)),
        wiring.pins);
  }
  wiring.buckets.apply(found);
  return {};
}

Result<void> load_snapshots(const CommitLog::Wiring& wiring, CommitLog& log) {
  const BucketPtr system = XLFS_TRY(wiring.buckets.find(keys::kSystemBucket));
  const BatchId next_batch{static_cast<uint64_t>(log.last_batch()) + 1};
  const auto all = std::make_shared<std::vector<Snapshot>>();
  for (const std::string& name :
       XLFS_TRY(names_on_drives(wiring.reader, keys::kSystemBucket, keys::kSnapshotRecords))) {
    const auto id = Uuid::parse(name);
    const auto bytes = wiring.opener.read_whole(*system, concat(keys::kSnapshotRecords, name));
    if (!id || bytes.is(ErrorCode::kNotFound)) continue;
    auto read = bytes ? decode_snapshot(*bytes) : bytes.error();
    if (!read && !read.is(ErrorCode::kCorrupt)) return read.error();
    all->push_back(read ? read.take()
                        : Snapshot{.id = *id,
                                   .name = name,
                                   .state = Snapshot::State::kDamaged,
                                   .whole_since = next_batch});
  }
  std::ranges::sort(*all, {}, &Snapshot::taken_at);
  wiring.buckets.set_snapshots(all);
  return {};
}

}  // namespace xlfs
