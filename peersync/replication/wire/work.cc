#include "peersync/replication/wire/work.h"

#include "engine/api/metadata_keys.h"

namespace xlfs {

void Work::absorb(const Work& other) {
  for (const auto& [id, stamp] : other.removals) removals[id] = stamp;
  resent.insert(other.resent.begin(), other.resent.end());
  all_removals = all_removals || other.all_removals;
  batch = std::min(batch, other.batch);
  since = std::min(since, other.since);
  count += other.count;
  size_bytes += other.size_bytes;
}

bool concerns_peers(const CommittedBatch& batch, const Change& change) {
  if (batch.writer == Writer::kPeer && batch.note != kPassedOnNote) return false;
  if (change.key.starts_with(keys::kKeptPrefix)) return false;
  return change.kind != Change::Kind::kNothing &&
         (change.bucket != keys::kSystemBucket || change.key.starts_with("config/iam/") ||
          change.key == kSharedTargetsKey);
}

Place place_of(const Change& change) {
  const bool is_whole =
      change.bucket == keys::kSystemBucket || change.kind == Change::Kind::kBucketSettingChanged;
  return {change.bucket, is_whole ? "" : change.key};
}

Tally tally_of(const Change& change) {
  return {1, change.kind == Change::Kind::kVersionAdded
                 ? change.patch_bytes.value_or(change.size_bytes)
                 : 0};
}

uint64_t bytes_to_send(const ObjectVersion& version) {
  return version.patch ? version.patch->own_bytes : version.size_bytes;
}

std::optional<BatchId> batch_at(const Uuid& site, const ObjectVersion& version) {
  const auto batch = parse_integer<uint64_t>(value_of(version.system, keys::kBatch));
  if (!batch || Uuid::parse(value_of(version.system, keys::kOrigin)) != site) return std::nullopt;
  return BatchId{*batch};
}

std::vector<Work> work_in(std::span<const CommittedBatch> batches) {
  std::vector<Work> found;
  std::map<Place, size_t> positions;
  for (const CommittedBatch& batch : batches) {
    for (const Change& change : batch.changes) {
      if (!concerns_peers(batch, change)) continue;
      Work work{.place = place_of(change), .batch = batch.id, .since = batch.committed_at};
      work.all_removals = change.kind == Change::Kind::kBucketRemoved;
      work.size_bytes = tally_of(change).size_bytes;
      // A directory's tombstone counts as a removal, since its bucket may go before it is sent.
      const bool is_tombstone =
          change.kind == Change::Kind::kDeleteMarkerAdded && change.key.ends_with('/');
      if (!work.place.key.empty() &&
          (change.kind == Change::Kind::kVersionRemoved || is_tombstone)) {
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
