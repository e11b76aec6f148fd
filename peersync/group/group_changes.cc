#include "peersync/group/group_changes.h"

#include <algorithm>

#include "peersync/group/minio_identities.h"

namespace xlfs {
namespace {

// How long a notice is kept for a site that has left the group, and may never return.
constexpr std::chrono::days kNoticeLife(30);

// What is sent depends on what the recipient says of its group. So a notice does no harm when it
// comes twice, or when it reaches a new site that has taken the old one's name and URL.
Result<void> deliver(const SiteContext& site, const GroupNotice& notice) {
  const Uuid self = site.store.deployment_id();
  const Group ours = site.membership.group();
  const SiteEntry* member = ours.find(notice.recipient.id);
  if (member == nullptr && site.clock.now() > notice.made_at + kNoticeLife) return {};
  const auto remote = RemoteSite::of_peer(site, member == nullptr ? notice.recipient : *member);
  const auto info = remote ? remote->group_info() : remote.error();
  // The recipient has left the group already.
  if (member == nullptr && (info.is(ErrorCode::kAccessDenied, ErrorCode::kStale))) return {};
  if (!info) return info.error();
  const Group& theirs = info->group;
  if (theirs.find(self) == nullptr || theirs.find(notice.recipient.id) == nullptr) return {};
  Departure departure{.relay = true};
  for (const SiteEntry& listed : theirs.sites) {
    const SiteEntry* known = ours.find(listed.id);
    if (contains(notice.removed, listed.id)) {
      departure.names.push_back(listed.name);
    } else if (notice.removed.empty() && known != nullptr &&
               (known->url != listed.url || known->shares_lifecycle != listed.shares_lifecycle)) {
      XLFS_TRY(remote->put("peer/edit", format_site(*known)));
    }
  }
  if (departure.names.empty()) return {};
  departure.all = departure.names.size() == theirs.sites.size();
  return remote->put("peer/remove", format_departure(departure, self));
}

Result<void> check_url(const SiteContext& site, const SiteEntry& entry, const std::string& url) {
  if (url == entry.url) return {};
  const Credentials root = site.membership.root();
  const bool is_self = entry.id == site.store.deployment_id();
  if (is_self && XLFS_TRY(RemoteSite(site, url, root).deployment_id()) == entry.id) return {};
  if (!is_self) {
    const auto remote = RemoteSite::of_peer(site, {entry.id, entry.name, url});
    if (remote) return {};
    if (!remote.is(ErrorCode::kAccessDenied, ErrorCode::kStale)) return remote.error();
  }
  return invalid(url, " leads to another site than ", entry.name,
                 "; to replace a site, remove it and add the new one");
}

Result<void> check_can_be_strict(const SiteContext& site, const SiteEntry& entry) {
  const auto remote = RemoteSite::of_peer(site, entry);
  const auto info = remote ? remote->group_info() : remote.error();
  bool is_xlfs = info && info->is_xlfs;
  for (const PeerStatus& status : site.replicator.statuses()) {
    is_xlfs = is_xlfs || (!info && status.deployment_id == entry.id && status.is_xlfs);
  }
  if (is_xlfs) return {};
  if (info)
    return invalid("strict mode needs an xlfs peer, and ", entry.name, " is MinIO; use sync");
  return invalid("strict mode needs a peer that is known to be xlfs: ", info.error().message);
}

}  // namespace

std::vector<std::string> deliver_notices(const SiteContext& site) {
  std::vector<std::string> untold;
  for (const GroupNotice& notice : site.membership.notices()) {
    const std::string& name = notice.recipient.name;
    auto delivered = deliver(site, notice);
    if (delivered) delivered = site.membership.drop_notice(notice.id);
    if (delivered) continue;
    site.logger.debug("cannot tell ", name,
                      " of a change to the group: ", delivered.error().message);
    if (!contains(untold, name)) untold.push_back(name);
  }
  return untold;
}

Result<void> edit_site(const SiteContext& site, const Uuid& id, PeerEdit edit) {
  const std::lock_guard lock(site.membership.lead_mutex());
  const bool edits_link = edit.mode || edit.bandwidth_bytes_per_s;
  const Uuid self = site.store.deployment_id();
  SiteEntry entry = XLFS_TRY(
      site.membership.group().require(id.is_nil() && !edits_link && !edit.url ? self : id));
  if (edits_link && id == self) {
    return invalid("a mode or bandwidth is for sending to a peer; set it on the site that sends");
  }
  if (edit.url) {
    edit.url = XLFS_TRY(http::Endpoint::parse(*edit.url)).url;
    XLFS_TRY(check_url(site, entry, *edit.url));
    entry.url = *edit.url;
  }
  if (edit.mode == PeerMode::kStrict && entry.mode != PeerMode::kStrict)
    XLFS_TRY(check_can_be_strict(site, entry));
  XLFS_TRY(site.membership.edit(id, edit));
  if (edit.url || edit.shares_lifecycle) deliver_notices(site);
  return {};
}

Result<std::vector<std::string>> remove_sites(const SiteContext& site, Departure departure) {
  const std::lock_guard lock(site.membership.lead_mutex());
  const Group group = site.membership.group();
  XLFS_TRY(group.require(site.store.deployment_id()));
  if (departure.names.empty() && !departure.all) return invalid("name the sites to remove");
  for (const std::string& name : departure.names) {
    if (group.named(name) == nullptr)
      return invalid(printable(name), ": ", group.require({}).error().message);
  }
  departure.relay = true;
  XLFS_TRY(site.membership.depart(departure));
  std::vector<std::string> untold = deliver_notices(site);
  std::erase_if(untold, [&](const std::string& name) { return group.named(name) == nullptr; });
  return untold;
}

Result<ResyncStatus> resync_site(const SiteContext& site, const Uuid& id) {
  XLFS_TRY(site.membership.group().require(id));
  if (id == site.store.deployment_id())
    return invalid("a site cannot be resynced from itself; name a peer");
  XLFS_TRY(forget_minio_deliveries(site.store, id));
  return site.replicator.start_resync(id);
}

}  // namespace xlfs
