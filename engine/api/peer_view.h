#pragma once

#include "engine/api/batch.h"
#include "engine/api/gaps.h"

namespace xlfs {

// The last cut of another site that has fully arrived here.
struct Watermark {
  Uuid origin;
  // In the origin's numbering.
  BatchId batch{};
  Timestamp at;
  // The term in which the origin was last active.
  TermId term{};
  // The parked changes that it went on without, by "BUCKET/KEY".
  Gaps exceptions;
};

// Keeps the checkpoints of a peer's cut for as long as it is in use. Thread-safe.
class CutHold {
 public:
  virtual ~CutHold() = default;
  // Call it at each use.
  virtual void renew() = 0;
  // Whether every checkpoint of the cut has been kept so far.
  virtual bool is_whole() const = 0;
};

// A state that the programs of every site passed through.
struct SharpMoment {
  Moment moment;
  // What it cannot show because that is parked, by "BUCKET/KEY".
  Gaps exceptions;
  // For a peer's cut, the name of that peer. The hold is null if the cut had been let go already.
  std::string peer;
  std::shared_ptr<CutHold> hold;
  // For a cut with exceptions: the last one of that peer that had none.
  std::optional<Moment> last_whole;
  // For a time: the peers whose changes it shows only up to an earlier one, by name.
  std::map<std::string, Timestamp> peers_until;
  // The earliest time that it shows of any site, leaving aside those whose changes are late.
  Timestamp earliest = moment.time;
  // More may arrive that changes what it shows.
  bool is_provisional = false;
};

// An fsync that waits for the peers.
struct CutWait {
  BatchId cut{};
  // "BUCKET/KEY" of what was synced. It fails if any of these is parked.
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
  // The site whose batches those are, if it is a peer.
  Uuid origin;
};

// What the mount needs of replication. Thread-safe. This base class is a site without peers.
class PeerView {
 public:
  virtual ~PeerView() = default;

  // Whether fsync must cut and then call confirm_cut().
  virtual bool fsync_waits() { return false; }
  // Ends the wait when the watermarks of the peers that are waited for have reached its cut. It
  // returns at once. Hold no lock.
  virtual void confirm_cut(CutWait wait) { wait.done({}); }

  // "PENDING", "FAILED", "COMPLETED" or "REPLICA"; "" on a site without peers.
  virtual std::string_view replication_state(std::string_view /*bucket*/, std::string_view /*key*/,
                                             const ObjectVersion& /*version*/) {
    return {};
  }
  // The last cut of a peer, present or removed, or an earlier one of it. kNotFound says why there
  // is none.
  virtual Result<SharpMoment> cut_of(std::string_view /*peer_name*/,
                                     std::optional<Moment> /*earlier*/ = {}) {
    return Error{ErrorCode::kNotFound, "this site has no such peer"};
  }
  // What this site can show of its peers' changes at that time.
  virtual Result<SharpMoment> moment_at(Timestamp time) { return SharpMoment{time}; }
  virtual bool has_peers() { return false; }
  // The term that a version written here now would carry.
  virtual TermId writing_term() { return {}; }

  // With peers, the mount leaves a checkpoint in place when it replaces it, and hands it over after
  // the commit. It is removed once no peer's cut needs it.
  virtual void retire(std::vector<RetiredCheckpoint> /*checkpoints*/) {}
};

}  // namespace xlfs
