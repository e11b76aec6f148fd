#pragma once

#include "engine/api/fence.h"
#include "peersync/gateway/gateway.h"
#include "peersync/group/group.h"
#include "peersync/iam/table_lookup.h"
#include "peersync/replication/replicator.h"

namespace xlfs {

// A site's identities and its place in a group: MinIO's admin API, and the replication of all that
// is not objects. Thread-safe once it has started.
class Administration {
 public:
  // Loads the identities into `identities`, and gives the replicator its courier and peers. The
  // references must outlive it, and the replicator must be stopped before it dies.
  static Result<std::unique_ptr<Administration>> open(LocalStore& store, const Clock& clock,
                                                      const Logger& logger, Identities& identities,
                                                      Replicator& replicator, ServerConfig& config);
  virtual ~Administration() = default;

  // These three only before start(). What they are given must be thread-safe.
  virtual void set_table_lookup(iam::TableLookup lookup) = 0;
  // Whether this site's catalog is a replica, which limits the groups that it may be in.
  virtual void set_replica_probe(std::function<bool()> is_tables_replica) = 0;
  // For `mc admin info`: the number of objects, once they have been counted.
  virtual void set_object_counter(std::function<std::optional<uint64_t>()> count) = 0;

  // Adds the routes. The fence must last until stop().
  virtual void start(Gateway& gateway, Fence& fence) = 0;
  // Ends calls to other sites. Call it before waiting for the handlers.
  virtual void stop() = 0;

  virtual Group group() = 0;
  // The rest only after start(). A refusal names its cause and changes no site.
  // `candidates` must include this site.
  virtual Result<void> join(std::span<const Candidate> candidates) = 0;
  virtual Result<void> edit_peer(const Uuid& peer, const PeerEdit& edit) = 0;
  // Works with any site down. Gives the names of those that will be told when they return.
  virtual Result<std::vector<std::string>> remove_peer(const Uuid& peer) = 0;
  virtual Result<ResyncStatus> resync_peer(const Uuid& peer) = 0;
};

}  // namespace xlfs
