#include "peersync/failover/lineage.h"

#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"

namespace xlfs {

std::string outcome_of(const ObjectVersion& version) {
  if (version.delete_marker) return {};
  Encoder out;
  out.number(version.size_bytes).bytes(value_of(version.system, keys::kXattrs));
  for (const std::string_view key : {keys::kEtag, keys::kMode, keys::kUid, keys::kGid}) {
    out.bytes(value_of(version.user, key));
  }
  return out.take();
}

std::vector<const ObjectVersion*> losers_among(std::span<const ObjectVersion> entries) {
  std::vector<const ObjectVersion*> losers;
  if (entries.size() < 2) return losers;
  std::set<std::string, std::less<>> older;
  for (const ObjectVersion& entry : entries) older.insert(version_name(entry.id));

  // These four describe the entries that the loop has passed, which are the newer ones.
  std::set<std::string_view> parents;
  std::set<std::string_view> origins;
  std::set<std::string> outcomes;
  // Their parents that are not in the history, and "" for each entry that does not record a parent.
  std::multiset<std::string_view> gaps;
  for (const ObjectVersion& entry : entries) {
    const std::string name = version_name(entry.id);
    const std::string_view parent = value_of(entry.system, keys::kParent);
    const std::string_view origin = value_of(entry.system, keys::kOrigin);
    older.erase(name);

    // A writer's next version replaces its checkpoint, and takes over the checkpoint's parent.
    const bool is_replaced = entry.system.contains(keys::kCheckpoint) && origins.contains(origin);
    bool has_heir = parents.contains(name) || is_replaced;
    // A missing version may be this entry's heir, unless it is this entry's parent.
    for (auto gap = gaps.begin(); !has_heir && gap != gaps.end(); ++gap) {
      if (!parent.empty() && *gap == parent) continue;
      gaps.erase(gap);
      has_heir = true;
      break;
    }
    if (!marks::is_hidden(entry)) {
      const bool is_current = outcomes.empty();
      const bool is_unique = outcomes.insert(outcome_of(entry)).second;
      if (!is_current && !has_heir && is_unique) losers.push_back(&entry);
    }

    const bool is_new_parent = !parent.empty() && parents.insert(parent).second;
    if (origin.empty()) {
      gaps.insert("");
    } else if (is_new_parent && !older.contains(parent)) {
      gaps.insert(parent);
    }
    origins.insert(origin);
  }
  return losers;
}

}  // namespace xlfs
