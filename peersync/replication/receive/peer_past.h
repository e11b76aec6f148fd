#pragma once

#include <list>

#include "peersync/replication/receive/inbound_lists.h"

namespace xlfs {

// Says what this site can show of its peers' past, and holds those of their cuts that are in use.
// Thread-safe.
class PeerPast {
 public:
  // The references must outlive this object.
  PeerPast(LocalStore& store, InboundLists& inbound, Terms& terms)
      : store_(store), inbound_(inbound), terms_(terms) {}

  // These do the work of PeerView's functions of the same names.
  Result<SharpMoment> cut_of(std::string_view peer_name, const std::optional<Moment>& earlier);
  Result<SharpMoment> moment_at(Timestamp time);

  // Whether a peer's checkpoint is part of that peer's last cut, or of a cut that is being read.
  bool needs(const RetiredCheckpoint& checkpoint);

 private:
  class Hold;

  // Needs `mutex_`. Lets go of the cuts that have been idle for long, or are too many.
  void let_go(std::span<const InboundSource> sources);
  Moment moment_of(const Watermark& cut);

  LocalStore& store_;
  InboundLists& inbound_;
  Terms& terms_;
  // Taken before the mutex of `inbound_`, so that a cut is held before it can be found unneeded.
  std::mutex mutex_;
  std::list<std::shared_ptr<Hold>> holds_;
};

}  // namespace xlfs
