#include "peersync/site/join.h"

#include <algorithm>

#include "engine/base/text.h"
#include "peersync/api/xml.h"
#include "peersync/auth/crypto.h"
#include "peersync/auth/sealed_body.h"

namespace xlfs {
namespace {

constexpr size_t kMaxNameBytes = 255;
// 40 characters in base64, which is the most that MinIO takes.
constexpr size_t kSecretBytes = 30;

Error refusal(std::string message) {
  return {ErrorCode::kInvalidArgument, std::move(message)};
}

// Another site, or this one through its URL.
class Remote {
 public:
  Remote(const SiteContext& site, std::string url, Credentials credentials)
      : site_(site), credentials_(std::move(credentials)), url_(std::move(url)) {}

  const Credentials& credentials() const { return credentials_; }

  Result<std::string> call(http::ClientRequest request) const {
    request.cancelled = site_.stopping;
    request.stall_timeout = std::chrono::seconds(30);
    auto reply = SignedClient({.url = url_}, credentials_, site_.clock).call(std::move(request));
    if (reply) return std::move(reply->body);
    const Error& error = reply.error();
    if (error.message.find(url_) != std::string::npos) return error;
    const bool denied = error.code == ErrorCode::kAccessDenied;
    return Error{error.code,
                 concat(url_, denied ? " refused the credentials: " : ": ", error.message)};
  }

  Result<void> put(std::string_view route, std::string body) const {
    http::ClientRequest request = site_request("PUT", route);
    request.body = std::move(body);
    XLFS_TRY(call(std::move(request)));
    return {};
  }

  Result<Uuid> deployment_id() const {
    auto id = parse_server_info(XLFS_TRY(call({.path = concat(kAdminPrefix, "info")})));
    if (!id) return refusal(concat(url_, ": ", id.error().message));
    return id;
  }

  Result<std::vector<std::string>> buckets() const {
    const XmlElement list =
        XLFS_TRY(parse_xml(XLFS_TRY(call({.path = "/"})), "ListAllMyBucketsResult"));
    std::vector<std::string> names;
    if (const XmlElement* all = list.find("Buckets")) {
      for (const XmlElement& bucket : all->children) names.emplace_back(bucket.text_of("Name"));
    }
    return names;
  }

  Result<bool> holds_data() const {
    for (const std::string& bucket : XLFS_TRY(buckets())) {
      const http::ClientRequest request{
          .path = "/" + bucket,
          .query = {{"versions", ""}, {"max-keys", "1"}, {"encoding-type", "url"}}};
      const XmlElement page = XLFS_TRY(parse_xml(XLFS_TRY(call(request)), "ListVersionsResult"));
      if (page.find("Version") != nullptr || page.find("DeleteMarker") != nullptr) return true;
    }
    return false;
  }

 private:
  const SiteContext& site_;
  Credentials credentials_;
  std::string url_;
};

class Join {
 public:
  explicit Join(const SiteContext& site)
      : site_(site), old_(site.membership.group()), invitation_{old_, {site.membership.secret()}} {
    invitation_.group.updated_at = site.clock.now();
    // MinIO keeps the first secret that it is given, so ours is kept too.
    if (secret().empty()) invitation_.account.secret = to_base64url(random_bytes(kSecretBytes));
  }

  Result<void> run(std::span<const Candidate> candidates) {
    for (const Candidate& candidate : candidates) XLFS_TRY(examine(candidate));
    XLFS_TRY(check_group());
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
    Remote remote;
  };

  const std::string& secret() const { return invitation_.account.secret; }

  Remote as_replicator(const SiteEntry& entry) const {
    return {site_, entry.url, {std::string(kReplicatorAccount), secret()}};
  }

  Result<void> examine(const Candidate& candidate) {
    const std::string& name = candidate.name;
    if (name.empty() || name.size() > kMaxNameBytes || printable(name) != name) {
      return refusal("a site's name must be 1 to 255 bytes of printable text");
    }
    const std::string url = XLFS_TRY(http::Endpoint::parse(candidate.url)).url;
    const Remote remote(site_, url, candidate.credentials);
    const SiteEntry entry{XLFS_TRY(remote.deployment_id()), name, url};
    const bool is_self = entry.id == site_.store.deployment_id();
    if (!seen_.insert(entry.id).second) {
      return refusal(is_self ? concat(url, " is this site itself, or a copy of its drives")
                             : concat(url, " is given twice"));
    }
    if (is_self) self_.emplace(remote);
    if (const SiteEntry* known = old_.find(entry.id)) {
      if (!is_self) duplicate_ = concat(url, " is already a peer, named ", known->name);
      return {};
    }
    for (const SiteEntry& other : invitation_.group.sites) {
      if (other.name == name)
        return refusal(concat("the name ", name, " is already taken by ", other.url));
    }
    invitation_.group.sites.push_back(entry);
    if (!is_self) newcomers_.push_back({entry, remote});
    return {};
  }

  Result<void> check_group() {
    if (!self_)
      return refusal("none of the URLs leads to this site; give the one that peers can reach");
    if (newcomers_.empty()) return refusal(duplicate_.value_or("give at least one other site"));
    std::optional<std::string> holder;
    if (XLFS_TRY(self_->holds_data())) holder = "this site";
    for (const SiteEntry& member : old_.sites) {
      if (member.id == site_.store.deployment_id()) continue;
      if (XLFS_TRY(as_replicator(member).holds_data()) && !holder) holder = member.name;
    }
    for (const Newcomer& newcomer : newcomers_) {
      const std::string& name = newcomer.entry.name;
      const Group its =
          XLFS_TRY(parse_group_info(XLFS_TRY(newcomer.remote.call(site_request("GET", "info")))));
      for (const SiteEntry& other : its.sites) {
        if (invitation_.group.find(other.id) != nullptr) continue;
        return refusal(concat(name, " already replicates with ", printable(other.name),
                              "; add this site from there instead"));
      }
      if (!XLFS_TRY(newcomer.remote.holds_data())) continue;
      if (holder) {
        return refusal(concat("both ", *holder, " and ", name,
                              " hold data; all sites but one must be empty when they join"));
      }
      holder = name;
    }
    return site_.store.check_room(0, 0);
  }

  Result<void> invite(const Remote& remote) {
    Invitation invitation = invitation_;
    invitation.account.parent = remote.credentials().access_key;
    invited_.push_back(remote);
    return remote.put("peer/join", XLFS_TRY(seal_body(remote.credentials().secret_key,
                                                      format_invitation(invitation))));
  }

  Result<void> invite_all() {
    for (const Newcomer& newcomer : newcomers_) {
      XLFS_TRY(invite(newcomer.remote));
      const auto accepted = as_replicator(newcomer.entry).call(site_request("GET", "info"));
      if (accepted.is(ErrorCode::kAccessDenied)) {
        return refusal(concat(newcomer.entry.name, " keeps ", kReplicatorAccount,
                              " from an earlier group; start the join from that site"));
      }
      if (!accepted) return accepted.error();
    }
    for (const SiteEntry& member : old_.sites) {
      if (member.id != site_.store.deployment_id()) XLFS_TRY(invite(as_replicator(member)));
    }
    return {};
  }

  // The join's own error is the one to report. Joining again repairs a site that misses this.
  void withdraw() {
    Departure departure;
    for (const Newcomer& newcomer : newcomers_) departure.names.push_back(newcomer.entry.name);
    for (const Remote& remote : invited_) {
      static_cast<void>(
          remote.put("peer/remove", format_departure(departure, site_.store.deployment_id())));
    }
  }

  // A MinIO site that is invited sets up none of its own buckets. Making them here does that.
  Result<void> adopt_buckets() {
    for (const Newcomer& newcomer : newcomers_) {
      const std::string greeting = XLFS_TRY(newcomer.remote.call(site_request("GET", "metainfo")));
      if (XLFS_TRY(parse_greeting(greeting)).is_xlfs) continue;
      for (const std::string& bucket : XLFS_TRY(newcomer.remote.buckets())) {
        const auto lease = XLFS_TRY(site_.fence.lease({{bucket, "", true}}));
        const auto made =
            site_.store.commit({.operations = {MakeBucket{bucket, site_.clock.now()}}});
        if (!made && !made.is(ErrorCode::kExists)) return made.error();
      }
    }
    return {};
  }

  const SiteContext& site_;
  const Group old_;
  Invitation invitation_;
  std::set<Uuid> seen_;
  std::optional<Remote> self_;
  std::optional<std::string> duplicate_;
  std::vector<Newcomer> newcomers_;
  std::vector<Remote> invited_;
};

}  // namespace

Result<void> join_sites(const SiteContext& site, std::span<const Candidate> candidates) {
  const std::lock_guard lock(site.membership.join_mutex());
  return Join(site).run(candidates);
}

}  // namespace xlfs
