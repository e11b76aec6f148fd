#pragma once

#include "peersync/auth/access.h"
#include "peersync/group/group.h"
#include "peersync/replication/replicator.h"

namespace xlfs {

// Which group this site is in, stored as MinIO stores it, and the changes that other sites have yet
// to be told of. This class calls no other site. Thread-safe.
class Membership {
 public:
  Membership(LocalStore& store, const Clock& clock, const Logger& logger, Identities& identities,
             Replicator& replicator)
      : store_(store),
        clock_(clock),
        logger_(logger),
        identities_(identities),
        replicator_(replicator) {}

  // Puts what is on the drives into force.
  Result<void> load();
  Group group();
  // Empty if this site has never been in a group.
  std::string secret();

  Credentials root() const { return identities_.root().value_or(Credentials()); }

  // Joins or extends a group. A site that is in one group refuses to be taken into another.
  Result<void> accept(const Invitation& invitation);
  // Ignores the names that are not in the group.
  Result<void> depart(const Departure& departure);
  // `site` may be nil if the edit has only what applies to all sites.
  Result<void> edit(const Uuid& site, const PeerEdit& edit);
  // Takes a site's URL and `shares_lifecycle`, as another site has edited them.
  Result<void> follow(const SiteEntry& edited);

  // Oldest first.
  std::vector<GroupNotice> notices();
  Result<void> drop_notice(const Uuid& id);

  // Held through a change that this site leads, so that two cannot overlap.
  std::mutex& lead_mutex() { return lead_mutex_; }

 private:
  struct State {
    Group group;
    Account account;
    std::vector<GroupNotice> notices;
  };

  State state();
  Result<void> enable_versioning_everywhere();
  void announce(State& next, const Group& audience, const std::vector<Uuid>& removed) const;
  Result<void> adopt(State next, Batch batch = {});
  void revoke_secrets(const State& state);
  void put_into_force(State next);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  Identities& identities_;
  Replicator& replicator_;
  // Lock order: lead_mutex_, change_mutex_, mutex_.
  std::mutex lead_mutex_;
  std::mutex change_mutex_;
  std::mutex mutex_;
  State state_;
};

}  // namespace xlfs
