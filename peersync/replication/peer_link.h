#pragma once

#include "peersync/replication/herald.h"
#include "peersync/replication/sender.h"

namespace xlfs {

// Everything between this site and one peer. Thread-safe.
class PeerLink {
 public:
  using Cancelled = Replicator::Cancelled;

  // Drops what was saved of a peer, so that its next link starts with a walk.
  static Result<void> forget(LinkEnvironment& site, const Uuid& peer);

  PeerLink(LinkEnvironment& site, const Peer& peer, const std::string& secret);
  ~PeerLink() { stop(); }

  // Whether it can go on for this peer, with no more than adjust().
  bool serves(const Peer& peer, const std::string& secret) const;
  // `mesh` is all of this site's peers.
  void adjust(const Peer& peer, const std::set<Uuid>& mesh);
  void start();
  // Ends the threads, then writes the marks and saves the cursor.
  void stop();

  const Uuid& id() const { return link_.peer.id; }
  LinkContext& context() { return link_; }
  Sender& sender() { return sender_; }
  PeerStatus status(const CutTracker::View& cuts);
  // The log is no longer needed up to here.
  BatchId position();
  bool pins(const RetiredCheckpoint& checkpoint);
  // Whether a write must wait for this peer now.
  bool is_waited_for() const;

  // Whether the peer holds all that was committed up to `batch`, waiting for it until `deadline`.
  bool wait_for(BatchId batch, Progress::Instant deadline);
  BatchId superseded_until();
  // Has the watermark moved up to `cut` as soon as it can be, if a write waits for this peer.
  void hurry(BatchId cut);
  // Waits for an xlfs peer to store a watermark at `cut`, unless something stands in the way.
  void await_watermark(BatchId cut, Replicator::Deadline deadline, const Cancelled& cancelled);
  // Both wait as the peer's mode asks.
  Result<void> confirm_write(BatchId batch, const Place& scope, const Cancelled& cancelled);
  Result<void> confirm_cut(BatchId cut, const Cancelled& cancelled);

  void retry_all_now();
  Result<ResyncStatus> start_resync();
  Result<ResyncStatus> cancel_resync();

 private:
  // Runs before the parts that read the progress are made.
  static LinkContext& load(LinkContext& link);

  void keep_house(const std::stop_token& stop);
  Result<void> save();
  // `standing` runs under the link's mutex.
  Result<void> confirm(const std::function<Progress::Standing()>& standing,
                       const Cancelled& cancelled);

  const std::string secret_;
  LinkContext link_;
  Presence presence_;
  Sender sender_;
  Herald herald_;
  std::atomic<PeerMode> mode_;
  std::atomic<BatchId> saved_cursor_;
  // Taken before the link's mutex.
  std::mutex save_mutex_;
  std::string saved_;
  std::jthread housekeeper_;
};

}  // namespace xlfs
