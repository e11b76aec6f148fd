#include "engine/read/key_place.h"

#include <algorithm>

#include "engine/meta/packed_versions.h"

namespace xlfs {

Result<void> KeyPlace::add(SetId set, XlMeta found, XlMeta& all) {
  if (found.size() == 0) return {};
  if (!home) {
    home = set;
    all = std::move(found);
    return {};
  }
  other_sets.push_back(set);
  std::vector<StoredVersion> versions = XLFS_TRY(all.versions());
  for (StoredVersion& version : XLFS_TRY(found.versions())) {
    const auto same = std::ranges::find(versions, version.id, &StoredVersion::id);
    const bool counts = same == versions.end() || version.stamp > same->stamp;
    if (counts) strays[version.id] = set;
    if (same == versions.end()) {
      versions.push_back(std::move(version));
      continue;
    }
    if (counts) std::swap(*same, version);
    if (version.may_have_part_files()) duplicates.push_back(version.data_directory);
  }
  sort_versions(versions);
  all = XLFS_TRY(XlMeta::parse(PackedVersions(versions).file(0)));
  return {};
}

}  // namespace xlfs
