#pragma once

#include "engine/batch.h"

namespace xlfs {

// The last cut of another site that has fully arrived here.
struct Watermark {
  Uuid origin;
  // In the origin's numbering.
  BatchId batch{};
  Timestamp at;
};

// A checkpoint that a later version of its file has replaced.
struct RetiredCheckpoint {
  std::string bucket;
  std::string key;
  VersionId id;
  BatchId made_in{};
  BatchId replaced_in{};
};

// What the mount needs of replication. Thread-safe. This base class is a site without peers.
class PeerView {
 public:
  virtual ~PeerView() = default;

  // Whether fsync must cut and then call confirm_cut().
  virtual bool fsync_waits() { return false; }
  // Returns when the watermarks of the peers that are waited for have reached this batch, which is
  // a cut. Fails with kNotConfirmed. Hold no lock. `cancelled` may be empty; it is polled.
  virtual Result<void> confirm_cut(BatchId /*batch*/, const std::function<bool()>& /*cancelled*/) {
    return {};
  }

  // "PENDING", "FAILED", "COMPLETED" or "REPLICA"; "" on a site without peers.
  virtual std::string_view replication_state(std::string_view /*bucket*/, std::string_view /*key*/,
                                             const ObjectVersion& /*version*/) {
    return {};
  }
  // Of a peer, present or removed. kNotFound says why there is none.
  virtual Result<Watermark> watermark_of(std::string_view /*peer_name*/) {
    return Error{ErrorCode::kNotFound, "this site has no such peer"};
  }

  // If so, the mount leaves a checkpoint in place when it replaces it, and hands it to retire()
  // after the commit. It is removed once no peer's cut needs it.
  virtual bool pins_checkpoints() { return false; }
  virtual void retire(std::vector<RetiredCheckpoint> /*checkpoints*/) {}
};

}  // namespace xlfs
