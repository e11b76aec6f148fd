#pragma once

#include "engine/api/batch.h"
#include "engine/api/gaps.h"
#include "engine/api/snapshot.h"

namespace xlfs {

// The last cut of another site that has fully arrived here.
struct Watermark {
  Uuid origin;
  // In the origin's numbering.
  BatchId batch{};
  Timestamp at;
  // The term in which the origin was last active.
  TermId term{};
  // The parked changes that the cut left out, by "BUCKET/KEY".
  Gaps exceptions;
};

// Keeps the checkpoints of a peer's cut for as long as it is in use. Thread-safe.
class CutHold {
 public:
  virtual ~CutHold() = default;
  // Call this each time that the cut is used.
  virtual void renew() = 0;
  // Whether every checkpoint of the cut has been kept so far.
  virtual bool is_whole() const = 0;
};

// A state that the programs of every site passed through.
struct SharpMoment {
  Moment moment;
  // What the moment cannot show because the changes are parked, by "BUCKET/KEY".
  Gaps exceptions;
  // For a peer's cut, the name of that peer. `hold` is null if the cut was no longer being kept.
  std::string peer;
  std::shared_ptr<CutHold> hold;
  // For a cut with exceptions: that peer's last cut without any.
  std::optional<Moment> last_whole;
  // For a time: the peers, by name, whose changes are shown only up to an earlier time.
  std::map<std::string, Timestamp> peers_until;
  // The earliest time at which any site is shown, apart from sites whose changes are late.
  Timestamp earliest = moment.time;
  // Changes may still arrive that alter what the moment shows.
  bool is_provisional = false;
};

// An fsync that waits for the peers.
struct CutWait {
  BatchId cut{};
  // "BUCKET/KEY" of each file that was synced. The wait fails if any of them is parked.
  std::vector<std::string> paths;
  // Polled until `done` is called.
  std::function<bool()> cancelled;
  // Called once, on any thread, with success or kNotConfirmed.
  std::function<void(Result<void>)> done;
};

// A checkpoint that a later version of its file has replaced.
struct RetiredCheckpoint {
  std::string bucket;
  std::string key;
  VersionId id;
  BatchId made_in{};
  BatchId replaced_in{};
  // The peer that numbered those two batches, or nil if this site did.
  Uuid origin;
  // The stamp of the version that replaced it, if that is known.
  std::optional<Timestamp> replaced_at;
};

// What the mount needs of replication. Thread-safe. This base class is a site without peers.
class PeerView {
 public:
  virtual ~PeerView() = default;

  // Whether fsync must cut and then call confirm_cut().
  virtual bool fsync_waits() { return false; }
  // Returns at once. `wait.done` is called when the watermark of every peer that fsync waits for
  // has reached the cut. Hold no lock.
  virtual void confirm_cut(CutWait wait) { wait.done({}); }

  // "PENDING", "FAILED", "COMPLETED" or "REPLICA"; "" on a site without peers.
  virtual std::string_view replication_state(std::string_view /*bucket*/, std::string_view /*key*/,
                                             const ObjectVersion& /*version*/) {
    return {};
  }
  // The last cut of a present or removed peer, or its cut at `earlier`. If there is no such cut,
  // the error is kNotFound and says why.
  virtual Result<SharpMoment> cut_of(std::string_view /*peer_name*/,
                                     std::optional<Moment> /*earlier*/ = {}) {
    return Error(ErrorCode::kNotFound, "this site has no such peer");
  }
  // What this site can show of its peers' changes at that time.
  virtual Result<SharpMoment> moment_at(Timestamp time) { return SharpMoment{time}; }
  virtual bool has_peers() { return false; }
  // The term that a version written here now would carry.
  virtual TermId writing_term() { return {}; }

  // Gives a new snapshot its term and the last cut of each peer, and then calls `store`. No peer
  // lets go of that cut before it has heard of the snapshot.
  virtual Result<void> date_snapshot(Snapshot& /*snapshot*/,
                                     const std::function<Result<void>()>& store) {
    return store();
  }
  // The names of the peers that have said that the snapshot is whole there.
  virtual std::vector<std::string> peers_with(const Snapshot& /*snapshot*/) { return {}; }

  // On a site with peers or a history, the mount leaves a replaced checkpoint in place, and passes
  // it here after the commit. It leaves its key once no peer's cut needs it.
  virtual void retire(std::vector<RetiredCheckpoint> /*checkpoints*/) {}
};

}  // namespace xlfs
