#pragma once

#include <optional>
#include <vector>

#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "peersync/auth/credentials.h"
#include "peersync/replication/wire/peer.h"

// Every site stores the whole list of its group (membership.h), in MinIO's form. The site on which
// a command is run leads the change. A join (join.h) needs every site to be up, and checks all that
// it can before it changes any. An edit or a removal (group_changes.h) takes effect here at once,
// and leaves a stored notice for each other site, which is retried until that site has been told.
// This folder also sends and takes what is not objects: buckets, their settings, and identities.
namespace xlfs {

// A site of the group. Its mode and bandwidth are this site's own choice for sending to it.
struct SiteEntry : Peer {
  // Whether MinIO exchanges lifecycle rules with this site. xlfs sites always do with each other.
  bool shares_lifecycle = false;
  // The entry as it was read, so that fields that xlfs does not know are kept.
  std::string original;
};

// The sites that replicate to each other, this one included. Empty if this site is alone.
struct Group {
  std::vector<SiteEntry> sites;
  Timestamp updated_at;

  const SiteEntry* find(const Uuid& id) const;
  const SiteEntry* named(std::string_view name) const;
  // Like find(), but fails with an error that lists the group's sites.
  Result<SiteEntry> require(const Uuid& id) const;
};

// The replicator's account.
struct Account {
  std::string secret;
  // The access key of root on the site that holds the account.
  std::string parent;
};

struct Invitation {
  Group group;
  Account account;
  bool from_xlfs = true;
};

// A site that was named for a join, with its root credentials.
struct Candidate {
  std::string name;
  std::string url;
  Credentials credentials;
};

struct Departure {
  std::vector<std::string> names;
  bool all = false;
  // Each site that hears of the departure tells the others too, in case the first site is lost.
  bool relay = false;
};

// A field that is absent leaves its setting as it is.
struct PeerEdit {
  std::optional<PeerMode> mode;
  // 0 for no limit.
  std::optional<uint64_t> bandwidth_bytes_per_s;
  std::optional<std::string> url;
  // This one applies to all sites.
  std::optional<bool> shares_lifecycle;
};

// A change to the group that a site has yet to be told of.
struct GroupNotice {
  Uuid id;
  Peer recipient;
  // If this is empty, the recipient is to be sent the present entries of all sites.
  std::vector<Uuid> removed;
  Timestamp made_at;
};

}  // namespace xlfs
