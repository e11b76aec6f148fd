#pragma once

#include "catalog/warehouse/warehouses.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/replicator.h"

namespace xlfs::catalog {

struct PeerState {
  Role role = Role::kPrimary;
  // Whether the peer is running a resync to this site.
  bool is_resyncing = false;
  uint64_t term = 0;
};

// A primary's pointers, by warehouse.
using Catalogs = std::map<std::string, ReplicaProgress>;

// What the catalogs of two sites say to each other. Thread-safe.
class PeerSites {
 public:
  // The references must outlive this object.
  PeerSites(Context& context, Warehouses& warehouses, Replicator& replicator)
      : context_(context), warehouses_(warehouses), replicator_(replicator) {}

  void add_routes(Gateway& gateway);

  std::vector<PeerStatus> all() const { return replicator_.statuses(); }
  Result<PeerState> state_of(const PeerStatus& peer) const;
  // Fails unless this site has just one peer, which answers and is a primary.
  Result<PeerStatus> primary() const;

  // How many of a warehouse's records were announced by name, and have not come.
  Result<uint64_t> count_announced(const Warehouse& warehouse) const;

  Result<Catalogs> catalogs_of(const PeerStatus& peer) const;
  Result<void> ask_to_resend(const PeerStatus& peer, std::string_view warehouse,
                             std::span<const std::string> keys) const;
  Result<void> ask_for_resync(const PeerStatus& peer) const;

 private:
  Result<std::string> call(const PeerStatus& peer, std::string_view route,
                           std::string body = {}) const;
  Result<std::string> tell_state(const Call& call) const;
  Result<std::string> tell_catalogs(const Call& call) const;
  Result<std::string> resend(const Call& call) const;
  Result<std::string> resync(const Call& call) const;

  Context& context_;
  Warehouses& warehouses_;
  Replicator& replicator_;
};

}  // namespace xlfs::catalog
