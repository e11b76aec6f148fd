#pragma once

#include <optional>
#include <vector>

#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "peersync/auth/credentials.h"
#include "peersync/replication/wire/peer.h"

namespace xlfs {

// A site of the group. Its mode and bandwidth are this site's own choice for sending to it.
struct SiteEntry : Peer {
  // Whether MinIO exchanges lifecycle rules with it. xlfs sites always do.
  bool shares_lifecycle = false;
  // The entry as it was read, so that fields that xlfs does not know are kept.
  std::string original;
};

// The sites that replicate to each other, this one included. None if it is alone.
struct Group {
  std::vector<SiteEntry> sites;
  Timestamp updated_at;

  const SiteEntry* find(const Uuid& id) const;
  const SiteEntry* named(std::string_view name) const;
  // The error lists the sites.
  Result<SiteEntry> require(const Uuid& id) const;
};

// The replicator's account.
struct Account {
  std::string secret;
  // Root's name on the site that holds it.
  std::string parent;
};

struct Invitation {
  Group group;
  Account account;
  bool from_xlfs = true;
};

// A site as a join is told of it, with its root credentials.
struct Candidate {
  std::string name;
  std::string url;
  Credentials credentials;
};

struct Departure {
  std::vector<std::string> names;
  bool all = false;
  // Whoever hears of it tells the others too, in case the first site does not live to.
  bool relay = false;
};

// What is absent stays as it is.
struct PeerEdit {
  std::optional<PeerMode> mode;
  // 0 for no limit.
  std::optional<uint64_t> bandwidth_bytes_per_s;
  std::optional<std::string> url;
  // For all sites.
  std::optional<bool> shares_lifecycle;
};

// A change to the group that a site has yet to be told of.
struct GroupNotice {
  Uuid id;
  Peer recipient;
  // If empty, it is to be sent the present entries of all sites.
  std::vector<Uuid> removed;
  Timestamp made_at;
};

}  // namespace xlfs
