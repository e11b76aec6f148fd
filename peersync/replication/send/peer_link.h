#pragma once

#include "peersync/replication/send/heartbeat.h"
#include "peersync/replication/send/sender.h"

namespace xlfs {

// Sends this site's changes to one peer. Thread-safe.
//
// Each version has a "mark" in xl.meta for each peer, which has the last word on whether it is
// owed. The Sender finds the keys to look at by following the change log with a cursor, or else by
// a "walk" over the whole store, and reconcile() sends their owed versions. Work that fails or is
// large is set aside in the Progress, so that it holds up no other key. The Heartbeat announces
// changes ahead of their data, and moves the watermark. Marks and the cursor are saved late, and
// the marks first, so a crash can only cause something to be offered twice.
class PeerLink {
 public:
  // Drops what was saved of a peer, so that its next link starts with a walk.
  static Result<void> forget(LinkEnvironment& site, const Uuid& peer);

  PeerLink(LinkEnvironment& site, const Peer& peer, const std::string& secret);
  ~PeerLink() { stop(); }

  // Whether this link can be kept for `peer`, with no more than a call of adjust().
  bool serves(const Peer& peer, const std::string& secret) const;
  // Applies the peer's mode and bandwidth. If `peers`, which is all of this site's peers, has lost
  // a site, this starts a walk that offers the lost site's versions.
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
  // The link no longer needs the change log up to this batch.
  BatchId position();
  bool pins(const RetiredCheckpoint& checkpoint);
  // Whether a write must wait for this peer now.
  bool is_waited_for() const;

  // Waits until the peer holds all that was committed up to `batch`. False if `deadline` passes.
  bool wait_for(BatchId batch, SteadyTime deadline);
  BatchId superseded_until();
  // Asks for the watermark to move up to `cut` as soon as it can.
  void hurry(BatchId cut);
  // Waits for an xlfs peer to store a watermark at `cut`, unless something stands in the way.
  void await_watermark(BatchId cut, Deadline deadline, const Cancelled& cancelled);
  // Waits for the peer to hold what `batch` did within `scope`, if the peer's mode asks for that.
  Result<void> confirm_write(BatchId batch, const Place& scope, const Cancelled& cancelled);
  // Checks the wait of an fsync, and gives nothing while it must go on. The caller keeps `moved_at`
  // between calls, and first sets it to the time at which the wait began.
  std::optional<Result<void>> check_cut(const CutWait& wait, SteadyTime& moved_at);
  // Whether the peer holds all that was committed up to the last change, and has been told so.
  bool has_everything(const CutTracker::View& cuts);

  // Tells the peer at once that this site's standing has changed.
  void announce();
  // If this site has opened the term and there is a third site, starts a walk that offers the peer
  // all versions of older terms. The peer may lack some that this site had from the old primary.
  void offer_older_terms();

  std::vector<ParkedChange> parked();
  // Gives up the work that is parked at `place`, so that it is no longer owed.
  Result<void> discard(const Place& place);
  void retry_all_now();
  Result<ResyncStatus> start_resync();
  Result<ResyncStatus> cancel_resync();

 private:
  void run_upkeep(const std::stop_token& stop);
  Result<void> save();
  // The result of a write that the peer does not hold: an error in strict mode, and else success.
  Result<void> unconfirmed(std::string_view cause) const;
  bool is_deposed() const;
  // Needs the link's mutex. `oldest_owed` is the time of the first change past the cursor, if any.
  void measure_rpo(const CutTracker::View& cuts, std::optional<Timestamp> oldest_owed,
                   PeerStatus& status);

  const std::string secret_;
  LinkContext link_;
  Presence presence_;
  Sender sender_;
  Heartbeat heartbeat_;
  std::atomic<PeerMode> mode_;
  std::atomic<BatchId> saved_cursor_;
  // The link's mutex guards this.
  std::optional<std::chrono::nanoseconds> worst_rpo_;
  // Taken before the link's mutex.
  std::mutex save_mutex_;
  std::string saved_;
  std::jthread upkeep_;
};

using Links = std::vector<std::shared_ptr<PeerLink>>;

}  // namespace xlfs
