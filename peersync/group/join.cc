#include "peersync/group/join.h"

#include <algorithm>
#include <set>

#include "peersync/auth/sealed_body.h"
#include "peersync/group/bucket_receiver.h"
#include "peersync/group/group_changes.h"
#include "peersync/group/site_summary.h"
#include "peersync/protocol/crypto.h"

namespace xlfs {
namespace {

constexpr size_t kMaxNameBytes = 255;
// 40 characters in base64, which is the most that MinIO takes.
constexpr size_t kSecretBytes = 30;

Error replica_rule() {
  return invalid(
      "a tables replica must have exactly one peer, an xlfs site that is no replica; switch "
      "`tables replica_catalog` off first");
}

class Join {
 public:
  explicit Join(const SiteContext& site)
      : site_(site), old_(site.membership.group()), invitation_{old_, {site.membership.secret()}} {
    invitation_.group.updated_at = site.clock.now();
    // MinIO keeps the first secret that it is given. Without MinIO, a new secret is made, which
    // shuts out the sites that were removed.
    if (secret().empty() || (!old_.sites.empty() && !site.replicator.may_have_minio_peer())) {
      invitation_.account.secret = to_base64url(random_bytes(kSecretBytes));
    }
  }

  Result<void> run(std::span<const Candidate> candidates, bool share_lifecycle) {
    for (const Candidate& candidate : candidates) XLFS_TRY(examine(candidate));
    XLFS_TRY(check_group());
    XLFS_TRY(check_data());
    if (old_.sites.empty() && std::ranges::all_of(newcomers_, &Newcomer::is_xlfs)) {
      invitation_.account.secret = to_base64url(random_bytes(kSecretBytes));
    }
    share_lifecycle =
        share_lifecycle || (!old_.sites.empty() && old_.sites.front().shares_lifecycle);
    for (SiteEntry& entry : invitation_.group.sites) entry.shares_lifecycle = share_lifecycle;
    auto joined = invite_all();
    if (joined) joined = site_.membership.accept(invitation_);
    if (!joined) {
      withdraw();
      return joined;
    }
    return adopt_buckets();
  }

 private:
  struct Newcomer {
    SiteEntry entry;
    RemoteSite remote;
    bool is_xlfs = false;
  };

  const std::string& secret() const { return invitation_.account.secret; }

  Result<void> examine(const Candidate& candidate) {
    const std::string& name = candidate.name;
    if (name.empty() || name.size() > kMaxNameBytes || printable(name) != name) {
      return invalid("a site's name must be 1 to 255 bytes of printable text");
    }
    const std::string url = XLFS_TRY(http::Endpoint::parse(candidate.url)).url;
    const RemoteSite remote(site_, url, candidate.credentials);
    const SiteEntry entry{{XLFS_TRY(remote.deployment_id()), name, url}};
    const bool is_self = entry.id == site_.store.deployment_id();
    if (!seen_.insert(entry.id).second) {
      return invalid(url,
                     is_self ? " is this site itself, or a copy of its drives" : " is given twice");
    }
    if (is_self) self_.emplace(remote);
    if (const SiteEntry* known = old_.find(entry.id)) {
      if (!is_self) duplicate_ = concat(url, " is already a peer, named ", known->name);
      return {};
    }
    for (const SiteEntry& other : invitation_.group.sites) {
      if (other.url == url) {
        return invalid(url, " is no longer the site that joined as ", other.name, "; remove ",
                       other.name, " first");
      }
      if (other.name == name) return invalid("the name ", name, " is already taken by ", other.url);
    }
    invitation_.group.sites.push_back(entry);
    if (!is_self) newcomers_.push_back({entry, remote});
    return {};
  }

  Result<void> check_group() {
    if (!self_)
      return invalid("none of the URLs leads to this site; give the one that peers can reach");
    if (newcomers_.empty()) return invalid(duplicate_.value_or("give at least one other site"));
    std::vector<GroupInfo> infos{{.is_tables_replica = site_.is_tables_replica()}};
    for (const SiteEntry& member : old_.sites) {
      if (member.id == site_.store.deployment_id()) continue;
      const auto remote = RemoteSite::of_peer(site_, member);
      auto info = remote ? remote->group_info() : remote.error();
      if (!info) {
        return invalid("every site must be up for a join; start ", member.name,
                       " or remove it: ", info.error().message);
      }
      infos.push_back(info.take());
      members_.emplace(member.name, *remote);
    }
    for (Newcomer& newcomer : newcomers_) {
      const GroupInfo& info = infos.emplace_back(XLFS_TRY(newcomer.remote.group_info()));
      newcomer.is_xlfs = info.is_xlfs;
      for (const SiteEntry& other : info.group.sites) {
        if (invitation_.group.find(other.id) != nullptr) continue;
        return invalid(newcomer.entry.name, " already replicates with ", printable(other.name),
                       "; add this site from there instead");
      }
    }
    const auto replicas = std::ranges::count_if(infos, &GroupInfo::is_tables_replica);
    if (replicas > 1 || (replicas == 1 && (infos.size() > 2 || !infos.back().is_xlfs)))
      return replica_rule();
    return site_.store.check_room(0, 0);
  }

  Result<void> check_data() {
    std::optional<std::string> holder;
    if (XLFS_TRY(self_->holds_data())) holder = "this site";
    for (const auto& [name, member] : members_) {
      if (!holder && XLFS_TRY(member.holds_data())) holder = name;
    }
    for (const Newcomer& newcomer : newcomers_) {
      if (!XLFS_TRY(newcomer.remote.holds_data())) continue;
      if (holder) {
        return invalid("both ", *holder, " and ", newcomer.entry.name,
                       " hold data; all sites but one must be empty when they join");
      }
      holder = newcomer.entry.name;
    }
    return {};
  }

  Result<void> invite(const RemoteSite& remote) {
    Invitation invitation = invitation_;
    invitation.account.parent = remote.credentials().access_key;
    invited_.push_back(remote);
    return remote.put("peer/join", XLFS_TRY(seal_body(remote.credentials().secret_key,
                                                      format_invitation(invitation))));
  }

  Result<void> invite_all() {
    const Credentials replicator{std::string(kReplicatorAccount), secret()};
    for (const Newcomer& newcomer : newcomers_) {
      XLFS_TRY(invite(newcomer.remote));
      const auto accepted =
          RemoteSite(site_, newcomer.entry.url, replicator).call(site_request("GET", "info"));
      if (accepted.is(ErrorCode::kAccessDenied)) {
        return invalid(newcomer.entry.name, " keeps ", kReplicatorAccount,
                       " from an earlier group; start the join from that site");
      }
      if (!accepted) return accepted.error();
    }
    for (const auto& [name, member] : members_) XLFS_TRY(invite(member));
    return {};
  }

  // Undoes a failed join. Errors are ignored, since the join's own error is the one to report, and
  // joining again repairs a site that misses this.
  void withdraw() {
    Departure departure;
    for (const Newcomer& newcomer : newcomers_) departure.names.push_back(newcomer.entry.name);
    for (const RemoteSite& remote : invited_) {
      static_cast<void>(
          remote.put("peer/remove", format_departure(departure, site_.store.deployment_id())));
    }
  }

  // An invited MinIO site does not set up replication for its own buckets. Making them on this site
  // causes that, since they are then sent back to it.
  Result<void> adopt_buckets() {
    for (const Newcomer& newcomer : newcomers_) {
      if (newcomer.is_xlfs) continue;
      const SiteSummary theirs = XLFS_TRY(
          parse_summary(XLFS_TRY(newcomer.remote.call(summary_request({.buckets = true})))));
      for (const BucketInfo& bucket : theirs.buckets)
        XLFS_TRY(take_bucket(site_, bucket, Writer::kClient));
    }
    return {};
  }

  const SiteContext& site_;
  const Group old_;
  Invitation invitation_;
  std::set<Uuid> seen_;
  std::optional<RemoteSite> self_;
  std::optional<std::string> duplicate_;
  std::vector<Newcomer> newcomers_;
  // The other sites that are in the group already.
  std::map<std::string, RemoteSite> members_;
  std::vector<RemoteSite> invited_;
};

}  // namespace

Result<void> join_sites(const SiteContext& site, std::span<const Candidate> candidates,
                        bool share_lifecycle) {
  const std::lock_guard lock(site.membership.lead_mutex());
  // A member that still lists a removed site would refuse the invitation.
  deliver_notices(site);
  return Join(site).run(candidates, share_lifecycle);
}

Result<void> accept_invitation(const SiteContext& site, const Invitation& invitation) {
  if (site.is_tables_replica() && (!invitation.from_xlfs || invitation.group.sites.size() > 2))
    return replica_rule();
  return site.membership.accept(invitation);
}

}  // namespace xlfs
