#pragma once

#include "engine/peer_view.h"

namespace xlfs {

// What a directory of .at/ shows, or a restore goes back to: a time, or one cut of a peer.
class Past {
 public:
  Past(Timestamp time) : moment_(time) {}
  // Takes a time, a peer's name for its last complete cut, or the name() of an earlier cut. Fails
  // with kNotFound. `peers` may be null, and must outlive the result. Hold no lock.
  static Result<Past> parse(std::string_view text, PeerView* peers);

  const Moment& moment() const { return moment_; }
  // "PEER@TIME,BATCH" for a cut, which goes on naming it when the watermark has moved.
  std::string name() const;

  // Whether the peer has completed a later cut, and so may have dropped this one's checkpoints.
  // Hold no lock.
  bool is_superseded() const;
  // For a cut that is: kStale if what it showed of a key may be missing from `versions`.
  Result<void> check_kept(std::span<const ObjectVersion> versions, std::string_view path) const;

 private:
  Moment moment_;
  std::string peer_;
  PeerView* peers_ = nullptr;
};

// What a key showed then, or null if it had no version yet. `versions` is newest first.
const ObjectVersion* version_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs
