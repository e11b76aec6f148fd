#pragma once

#include "engine/api/fence.h"
#include "peersync/gateway/gateway.h"
#include "peersync/group/group.h"
#include "peersync/iam/table_lookup.h"
#include "peersync/replication/replicator.h"

// MinIO's admin API, which `mc` calls. Administration owns the site's IAM registry and its
// membership of a group, and adds the routes that read and change them. The routes for identities
// only parse and check a request; each change is one iam::Registry::change(). Administration is
// also the replicator's MetadataSender, which sends buckets, identities and webhook targets to
// peers.
namespace xlfs {

class BucketFeatures;

// Thread-safe once it has started.
class Administration {
 public:
  // Loads the identities into `identities`, and gives the replicator its MetadataSender and peers.
  // The references must outlive the result, and the replicator must be stopped before that dies.
  static Result<std::unique_ptr<Administration>> open(LocalStore& store, const Clock& clock,
                                                      const Logger& logger, Identities& identities,
                                                      Replicator& replicator, ServerConfig& config,
                                                      BucketFeatures& features);
  virtual ~Administration() = default;

  // Call these three only before start(). The functions that they are given must be thread-safe.
  virtual void set_table_lookup(iam::TableLookup lookup) = 0;
  // Whether this site's catalog is a replica, which limits the groups that it may be in.
  virtual void set_replica_probe(std::function<bool()> is_tables_replica) = 0;

  // Adds the routes. The fence must last until stop().
  virtual void start(Gateway& gateway, Fence& fence) = 0;
  // Ends calls to other sites. Call it before waiting for the handlers.
  virtual void stop() = 0;

  virtual Group group() = 0;
  // Call the rest only after start(). A refusal names its cause and changes no site. `candidates`
  // must include this site.
  virtual Result<void> join(std::span<const Candidate> candidates) = 0;
  virtual Result<void> edit_peer(const Uuid& peer, const PeerEdit& edit) = 0;
  // Works while sites are down, and gives the names of those that will be told when they return.
  virtual Result<std::vector<std::string>> remove_peer(const Uuid& peer) = 0;
  virtual Result<ResyncStatus> resync_peer(const Uuid& peer) = 0;
};

}  // namespace xlfs
