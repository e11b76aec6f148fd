#include "peersync/group/group.h"

#include <algorithm>

namespace xlfs {

const SiteEntry* Group::find(const Uuid& id) const {
  const auto found = std::ranges::find(sites, id, &SiteEntry::id);
  return found == sites.end() ? nullptr : &*found;
}

const SiteEntry* Group::named(std::string_view name) const {
  const auto found = std::ranges::find(sites, name, &SiteEntry::name);
  return found == sites.end() ? nullptr : &*found;
}

Result<SiteEntry> Group::require(const Uuid& id) const {
  if (const SiteEntry* site = find(id)) return *site;
  if (sites.empty()) return invalid("this site has no peer");
  std::string names;
  for (const SiteEntry& site : sites)
    names += concat(names.empty() ? "" : ", ", printable(site.name));
  return invalid("there is no such site; the group has ", names);
}

}  // namespace xlfs
