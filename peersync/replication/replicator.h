#pragma once

#include "engine/api/fence.h"
#include "engine/api/peer_view.h"
#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"
#include "peersync/replication/wire/hooks.h"
#include "peersync/replication/wire/owed.h"
#include "peersync/replication/wire/peer_status.h"
#include "peersync/replication/wire/terms.h"

namespace xlfs {

class Gateway;
class ServerConfig;

// The result of making a site active.
struct Activation {
  // If false, the site is active beside the others, in their term.
  bool has_opened_term = false;
  // The peers that could not hand over what they had.
  std::vector<std::string> away;
};

// Replicates this site's objects to its peers, and takes theirs.
//
// It keeps one PeerLink (send/) for each peer, and one Receiver (receive/) for all. A site sends
// what was written on it, and passes on what it received only in a resync, after a promotion or the
// loss of a site, and for removals. The change log is kept until every link is past it, and a
// replaced checkpoint until no peer's cut needs it. RoleChanges makes the site active.
//
// Thread-safe, but start(), stop() and set_peers() must not overlap.
class Replicator : public PeerView, public ScanVisitor {
 public:
  // The references must outlive the replicator. An fsync waits `outage_wait` for a strict peer that
  // is away.
  static std::unique_ptr<Replicator> make(LocalStore& store, RoleGuard& role,
                                          std::chrono::milliseconds outage_wait, const Clock& clock,
                                          const Logger& logger);
  // Call this before anything else.
  virtual Result<void> load() = 0;

  // Call these five only before start(). What they are given must last until stop().
  virtual Result<void> add_settings(ServerConfig& config) = 0;
  virtual void set_metadata_sender(MetadataSender& metadata_sender) = 0;
  // The objects of a bucket for which `sends` gives false are not sent, and do not count as owed.
  // The bucket and its settings are still sent. `sends` must be quick and thread-safe.
  virtual void set_filter(std::function<bool(std::string_view bucket)> sends) = 0;
  virtual void set_deletion_check(DeletionCheck check) = 0;
  // Terms do not bind the objects of a bucket for which `is_exempt` gives true. That is for buckets
  // that have their own way to shut out a replaced primary, as warehouses do.
  virtual void set_exemption(std::function<bool(std::string_view bucket)> is_exempt) = 0;
  // Gives the filter's answer for this bucket.
  virtual bool sends(std::string_view bucket) = 0;

  // Makes the links match `peers`. A new link sends all that exists, and after a removal the
  // versions of sites that are gone are offered to those that are left.
  virtual void set_peers(std::span<const Peer> peers, const std::string& secret) = 0;
  // Call this before a site becomes a peer, so that nothing counts as sent from an earlier time.
  virtual Result<void> forget(const Uuid& peer) = 0;
  // Call it before any join. It fails while this site is rewinding.
  virtual Result<void> prepare_to_join() = 0;
  // Revokes the secrets of all sites but these, for good. A listed site that is not a peer can be
  // called, but cannot call this site.
  virtual Result<void> keep_secrets_of(const std::set<Uuid>& sites) = 0;
  // Makes a new client for a site that is or was a peer. The caller must greet() it first.
  virtual std::shared_ptr<PeerClient> connect(const Peer& site) = 0;
  // False once every peer has been found to run xlfs.
  virtual bool may_have_minio_peer() = 0;

  virtual SiteStanding standing() = 0;
  // What keeps this site from rewinding, or "".
  virtual std::string rewind_error() = 0;
  // Finds out whether another site has been promoted meanwhile, waiting up to 3 seconds. An active
  // site calls this before it takes writes.
  virtual void ask_for_term() = 0;
  // Makes this site active. If an active peer answers and `takes_over` is false, the two share the
  // term. Otherwise the peers that answer hand over what they have, and this site opens a new term.
  virtual Result<Activation> activate(bool takes_over, const Cancelled& cancelled) = 0;
  virtual Result<void> step_down() = 0;

  virtual std::vector<ParkedChange> parked() = 0;
  virtual void retry_parked(const ParkedChange& change) = 0;
  // Makes the change no longer owed to its peer, which keeps what it has of the key.
  virtual Result<void> discard_parked(const ParkedChange& change) = 0;
  // Adds the routes that receive from xlfs peers. The gateway must stop serving before stop().
  virtual void start(Gateway& gateway, Fence& fence, MountProbe mount) = 0;
  virtual void stop() = 0;

  // Sorted by name.
  virtual std::vector<PeerStatus> statuses() = 0;
  // Returns when every peer holds all that was committed here up to `batch`. At the deadline it
  // gives kTimedOut, saying who lacks what. `cancelled` may be empty; if it turns true, or stop()
  // is called, the wait ends with kUnavailable.
  virtual Result<void> wait_for(BatchId batch, Deadline deadline, const Cancelled& cancelled) = 0;
  // Waits for the sync and strict peers to hold what `batch` did to a key or, if that is empty, to
  // a bucket and its keys. Fails with kNotConfirmed.
  virtual Result<void> confirm_write(BatchId batch, std::string_view bucket, std::string_view key,
                                     const Cancelled& cancelled) = 0;
  // Writes to the versions what has been delivered, which is otherwise done a little later.
  virtual void write_marks() = 0;
  // Retries a key at once, if any of its versions is owed.
  virtual void requeue(std::string_view bucket, std::string_view key) = 0;
  // Retries at once everything that has failed to reach this peer.
  virtual void retry_now(const Uuid& peer) = 0;

  // Offers a peer every version, replicas too, whatever the version's mark says. The resync
  // replaces any in progress, and goes on after a restart.
  virtual Result<ResyncStatus> start_resync(const Uuid& peer) = 0;
  // What is really owed is still sent. Fails with kNotFound if no resync is in progress.
  virtual Result<ResyncStatus> cancel_resync(const Uuid& peer) = 0;

  // Lists what a peer lacks. This walks the store only while PeerStatus::walking is true.
  virtual Result<void> list_owed(const Uuid& peer, const OwedVisitor& visit) = 0;
  // The peers, and removed peers that sent a notice, sorted by name. Ask before list_inbound().
  virtual std::vector<InboundSource> sources() = 0;
  // What a source has announced and this site lacks, oldest first.
  virtual Result<void> list_inbound(const Uuid& source, const OwedVisitor& visit) = 0;
  // An upper bound for that list, counted from the names alone. Some changes may have arrived.
  virtual Result<Tally> count_inbound(const Uuid& source) = 0;
  // Drops the list and the watermark of a removed peer.
  virtual Result<void> forget_source(const Uuid& source) = 0;
  // Versions taken from xlfs peers since the daemon started.
  virtual Tally received() = 0;
  virtual WriteVolume written() = 0;

  // Null if there is no such peer.
  virtual std::shared_ptr<PeerClient> client_of(const Uuid& peer) = 0;
  // The peers that are online; none if proxying is switched off.
  virtual std::vector<std::shared_ptr<PeerClient>> proxy_peers() = 0;
};

}  // namespace xlfs
