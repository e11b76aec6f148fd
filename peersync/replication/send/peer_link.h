#pragma once

#include "peersync/replication/send/heartbeat.h"
#include "peersync/replication/send/sender.h"

namespace xlfs {

// Everything between this site and one peer. Thread-safe.
class PeerLink {
 public:
  // Drops what was saved of a peer, so that its next link starts with a walk.
  static Result<void> forget(LinkEnvironment& site, const Uuid& peer);

  PeerLink(LinkEnvironment& site, const Peer& peer, const std::string& secret);
  ~PeerLink() { stop(); }

  // Whether it can go on for this peer, with no more than adjust().
  bool serves(const Peer& peer, const std::string& secret) const;
  // `peers` is all of this site's peers.
  void adjust(const Peer& peer, const std::set<Uuid>& peers);
  void start();
  // Ends the threads, then writes the marks and saves the cursor.
  void stop();

  const Uuid& id() const { return link_.peer.id; }
  PeerMode mode() const { return mode_; }
  LinkContext& context() { return link_; }
  Sender& sender() { return sender_; }
  Presence& presence() { return presence_; }
  PeerStatus status(const CutTracker::View& cuts);
  // The log is no longer needed up to here.
  BatchId position();
  bool pins(const RetiredCheckpoint& checkpoint);
  // Whether a write must wait for this peer now.
  bool is_waited_for() const;

  // Whether the peer holds all that was committed up to `batch`, waiting for it until `deadline`.
  bool wait_for(BatchId batch, SteadyTime deadline);
  BatchId superseded_until();
  // Has the watermark moved up to `cut` as soon as it can be, if a write waits for this peer.
  void hurry(BatchId cut);
  // Waits for an xlfs peer to store a watermark at `cut`, unless something stands in the way.
  void await_watermark(BatchId cut, Deadline deadline, const Cancelled& cancelled);
  // Waits as the peer's mode asks.
  Result<void> confirm_write(BatchId batch, const Place& scope, const Cancelled& cancelled);
  // The same for an fsync, but it gives nothing rather than wait. `moved_at` is the caller's to
  // keep, and starts as the time at which the wait began.
  std::optional<Result<void>> check_cut(const CutWait& wait, SteadyTime& moved_at);
  // Whether the peer holds all that was committed up to the last change, and has been told so.
  bool has_everything(const CutTracker::View& cuts);

  // Tells the peer at once that this site's standing has changed.
  void announce();
  // In a term that this site has opened, a third site may lack what it had from the old primary.
  void offer_older_terms();

  std::vector<ParkedChange> parked();
  // What is parked there is no longer owed.
  Result<void> discard(const Place& place);
  void retry_all_now();
  Result<ResyncStatus> start_resync();
  Result<ResyncStatus> cancel_resync();

 private:
  void run_upkeep(const std::stop_token& stop);
  Result<void> save();
  // What a write that the peer does not hold comes to, in this mode.
  Result<void> unconfirmed(std::string_view cause) const;
  bool is_deposed() const;
  // Needs the link's mutex. `oldest_owed` is of what lies past the cursor, if that is known.
  void measure_rpo(const CutTracker::View& cuts, std::optional<Timestamp> oldest_owed,
                   PeerStatus& status);

  const std::string secret_;
  LinkContext link_;
  Presence presence_;
  Sender sender_;
  Heartbeat heartbeat_;
  std::atomic<PeerMode> mode_;
  std::atomic<BatchId> saved_cursor_;
  // Under the link's mutex.
  std::optional<std::chrono::nanoseconds> worst_rpo_;
  // Taken before the link's mutex.
  std::mutex save_mutex_;
  std::string saved_;
  std::jthread upkeep_;
};

}  // namespace xlfs
