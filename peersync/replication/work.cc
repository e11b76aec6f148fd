#include "peersync/replication/work.h"

#include "engine/metadata_keys.h"

namespace xlfs {

void Work::absorb(const Work& other) {
  for (const auto& [id, stamp] : other.removals) removals[id] = stamp;
  all_removals = all_removals || other.all_removals;
  batch = std::min(batch, other.batch);
  since = std::min(since, other.since);
  count += other.count;
  size_bytes += other.size_bytes;
}

bool concerns_peers(const CommittedBatch& batch, const Change& change) {
  return batch.writer != Writer::kPeer && change.bucket != keys::kSystemBucket &&
         change.kind != Change::Kind::kNothing &&
         change.kind != Change::Kind::kBucketSettingChanged;
}

std::vector<Work> work_in(std::span<const CommittedBatch> batches) {
  std::vector<Work> found;
  std::map<Place, size_t> positions;
  for (const CommittedBatch& batch : batches) {
    for (const Change& change : batch.changes) {
      if (!concerns_peers(batch, change)) continue;
      Work work{
          .place = {change.bucket, change.key}, .batch = batch.id, .since = batch.committed_at};
      work.all_removals = change.kind == Change::Kind::kBucketRemoved;
      if (change.kind == Change::Kind::kVersionAdded) work.size_bytes = change.size_bytes;
      // A tombstone counts as a removal in case it goes with its bucket before it is sent.
      if (change.kind == Change::Kind::kVersionRemoved ||
          (change.kind == Change::Kind::kDeleteMarkerAdded && change.key.ends_with('/'))) {
        work.removals[change.version] = change.stamp;
      }
      const auto [position, is_new] = positions.try_emplace(work.place, found.size());
      if (is_new) {
        found.push_back(std::move(work));
      } else {
        found[position->second].absorb(work);
      }
    }
  }
  return found;
}

}  // namespace xlfs
