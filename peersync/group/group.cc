#include "peersync/group/group.h"

#include <algorithm>

#include "engine/base/text.h"

namespace xlfs {

const SiteEntry* Group::find(const Uuid& id) const {
  const auto found =
      std::ranges::find_if(sites, [&](const SiteEntry& site) { return site.id == id; });
  return found == sites.end() ? nullptr : &*found;
}

const SiteEntry* Group::named(std::string_view name) const {
  const auto found =
      std::ranges::find_if(sites, [&](const SiteEntry& site) { return site.name == name; });
  return found == sites.end() ? nullptr : &*found;
}

Result<SiteEntry> Group::require(const Uuid& id) const {
  if (const SiteEntry* site = find(id)) return *site;
  std::string names;
  for (const SiteEntry& site : sites)
    names += concat(names.empty() ? "" : ", ", printable(site.name));
  return Error{ErrorCode::kInvalidArgument, sites.empty()
                                                ? "this site has no peer"
                                                : "there is no such site; the group has " + names};
}

}  // namespace xlfs
