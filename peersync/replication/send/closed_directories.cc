#include "peersync/replication/send/closed_directories.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/posix_metadata.h"

namespace xlfs {
namespace {

// Most read errors count as closed and owed, so that the attempt to send the marker reports them.
bool is_closed_and_owed(LinkContext& link, const Place& place) {
  constexpr mode_t kOpenToAll = 0555;
  const auto entries = link.site.store.entries(place.bucket, place.key);
  if (!entries) return !entries.is(ErrorCode::kNoSuchBucket, ErrorCode::kCorrupt);
  if (entries->empty() || entries->front().delete_marker) return false;
  const ObjectVersion& marker = entries->front();
  const mode_t mode = PosixFields::of(marker.user).mode.value_or(kOpenToAll);
  return (mode & kOpenToAll) != kOpenToAll && link.pending_marks.is_owed(place, marker);
}

}  // namespace

std::vector<Place> directories_above(const Place& place) {
  if (place.key.empty() || place.key.starts_with(keys::kRecordPrefix)) return {};
  std::vector<Place> above{{place.bucket, std::string(keys::kBucketMarker)}};
  for (size_t end = 0; (end = place.key.find('/', end)) < place.key.size() - 1;) {
    above.push_back({place.bucket, place.key.substr(0, ++end)});
  }
  return above;
}

std::vector<std::vector<Work>> closed_directories_above(LinkContext& link,
                                                        std::span<const Work> works) {
  std::map<std::pair<size_t, Place>, Work> found;
  for (const Work& work : works) {
    size_t depth = 0;
    for (const Place& place : directories_above(work.place)) {
      // Without a batch, the marker is offered in its state at every cut that the peer may need.
      found.try_emplace({depth++, place}, Work{.place = place});
    }
  }
  std::vector<std::vector<Work>> levels;
  for (auto& [where, work] : found) {
    if (!is_closed_and_owed(link, work.place)) continue;
    levels.resize(where.first + 1);
    levels.back().push_back(std::move(work));
  }
  return levels;
}

}  // namespace xlfs
