#include "peersync/replication/send/store_walk.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/send/round_limit.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerPage = 8192;

// An orphan is a replica whose origin has left the group. Replicas from MinIO name no origin.
bool is_orphan(const Search& search, const ObjectVersion& version) {
  if (!search.orphans_until || !marks::is_replica(version)) return false;
  if (const auto origin = Uuid::parse(value_of(version.system, keys::kOrigin))) {
    return !search.peers.contains(*origin);
  }
  return parse_rfc3339(value_of(version.system, marks::kReplicaTimestamp)) <= search.orphans_until;
}

}  // namespace

std::optional<Work> work_for(LinkContext& link, const Search& search, const Place& place,
                             std::span<const ObjectVersion> versions) {
  if (!link.site.sends(place)) return std::nullopt;
  const Uuid self = link.site.store.deployment_id();
  Work work{.place = place, .batch = kNoBatch, .since = link.site.clock.now(), .count = 0};
  for (const ObjectVersion& version : versions) {
    const bool hidden = marks::is_hidden(version);
    if (hidden ? !search.finds_removals : !is_for_peer(link, place)) continue;
    if (link.pending_marks.is_owed(place, version)) {
      if (batch_at(self, version) > search.cursor && !hidden) continue;
      work.batch = {};
      work.all_removals = search.finds_removals;
      work.since = std::min(work.since, version.stamp);
    } else if (!hidden && term_in(version.system) < search.resends_before) {
      // No cut of the new term is whole on the peer without this version.
      work.batch = {};
      work.resent.insert(version.id);
    } else if (!hidden && (search.resends_all || is_orphan(search, version))) {
      work.resent.insert(version.id);
    } else {
      continue;
    }
    ++work.count;
    if (!hidden) work.size_bytes += version.size_bytes;
  }
  return work.count > 0 ? std::optional(work) : std::nullopt;
}

Result<WalkPage> walk_page(LinkContext& link, const Search& search, const Place& after) {
  LocalStore& store = link.site.store;
  WalkPage page;
  if (after == Place{}) {
    page.works.push_back(
        {.place = {std::string(keys::kSystemBucket)}, .since = link.site.clock.now()});
  }
  const std::vector<BucketInfo> buckets = XLFS_TRY(store.buckets());
  const auto bucket = std::ranges::find_if(
      buckets, [&](const BucketInfo& info) { return info.name >= after.bucket; });
  if (bucket == buckets.end()) return page;
  Place reached = bucket->name == after.bucket ? after : Place{bucket->name};
  if (reached.key.empty()) page.works.push_back({.place = reached, .since = bucket->created_at});

  size_t visited = 0;
  RoundLimit limit(link);
  const auto visit = [&](std::string_view key, std::span<const ObjectVersion> versions) {
    reached.key = key;
    if (auto work = work_for(link, search, reached, versions)) {
      page.resent += {work->count, work->size_bytes};
      limit.add({1, work->size_bytes});
      page.works.push_back(std::move(*work));
    }
    if (++visited == kKeysPerPage || limit.is_reached()) page.next = reached;
    return !page.next;
  };
  const auto walked = store.walk(bucket->name, "", std::string(reached.key), visit);
  if (!walked && !walked.is(ErrorCode::kNoSuchBucket)) return walked.error();
  if (!page.next && bucket + 1 != buckets.end()) page.next = Place{(bucket + 1)->name};
  return page;
}

}  // namespace xlfs
