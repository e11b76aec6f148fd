#pragma once

#include "engine/drive/set_id.h"
#include "engine/meta/xl_meta.h"

namespace xlfs {

// Which erasure sets have a key. xlfs keeps each key in one. MinIO may have left it *scattered*
// over several pools, and then it reads as one key, and its next change gathers it.
struct KeyPlace {
  // Empty for a key that does not exist.
  std::optional<SetId> home;

  // These are empty unless the key is scattered.
  std::vector<SetId> other_sets;
  std::map<VersionId, SetId> strays;
  // The data directories of entries that another set has too, or has replaced.
  std::vector<Uuid> duplicates;

  SetId set_of(const StoredVersion& version) const {
    const auto stray = strays.find(version.id);
    return stray == strays.end() ? home.value_or(SetId{}) : stray->second;
  }
  // Takes in what one more set has of the key. `all` is what the sets before it had together.
  Result<void> add(SetId set, XlMeta found, XlMeta& all);
};

}  // namespace xlfs
