#pragma once

#include "peersync/auth/access.h"
#include "peersync/replication/replicator.h"
#include "peersync/site/documents.h"

namespace xlfs {

// Which group of sites this one is in, kept on the drives as MinIO keeps it. Thread-safe.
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

  // Joins or extends a group. A site that is in one refuses to be taken into another.
  Result<void> accept(const Invitation& invitation);
  Result<void> depart(const Departure& departure);

  // Held through a join that this site leads, so that two cannot overlap.
  std::mutex& join_mutex() { return join_mutex_; }

 private:
  Result<void> enable_versioning_everywhere();
  void put_into_force(Group group, Account account);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  Identities& identities_;
  Replicator& replicator_;
  // Lock order: join_mutex_, change_mutex_, mutex_.
  std::mutex join_mutex_;
  std::mutex change_mutex_;
  std::mutex mutex_;
  Group group_;
  Account account_;
};

}  // namespace xlfs
