#pragma once

#include "engine/api/fence.h"
#include "peersync/group/documents.h"
#include "peersync/group/membership.h"
#include "peersync/iam/registry.h"

namespace xlfs {

// The parts of this site that the group's code uses. It must last while the gateway serves.
struct SiteContext {
  LocalStore& store;
  Fence& fence;
  const Clock& clock;
  const Logger& logger;
  Membership& membership;
  Replicator& replicator;
  iam::Registry& registry;
  // When this gives true, calls to other sites end.
  std::function<bool()> stopping;
  std::function<bool()> is_tables_replica;
  SteadyTime started = steady_now();
};

// Calls another site, or this one through its URL. The errors name the URL.
class RemoteSite {
 public:
  RemoteSite(const SiteContext& site, std::string url, Credentials credentials)
      : site_(site), credentials_(std::move(credentials)), url_(std::move(url)) {}
  // Calls the site as its peer, rather than with credentials. Fails unless that site answers.
  static Result<RemoteSite> of_peer(const SiteContext& site, const Peer& peer);

  const Credentials& credentials() const { return credentials_; }

  // Gives the body of the reply.
  Result<std::string> call(http::ClientRequest request) const;
  Result<void> put(std::string_view route, std::string body) const;

  Result<Uuid> deployment_id() const;
  Result<GroupInfo> group_info() const;
  Result<bool> holds_data() const;

 private:
  const SiteContext& site_;
  Credentials credentials_;
  std::string url_;
  // Null unless this came from of_peer().
  std::shared_ptr<PeerClient> peer_;
};

}  // namespace xlfs
