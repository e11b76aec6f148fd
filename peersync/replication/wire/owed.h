#pragma once

#include "engine/api/peer_view.h"

namespace xlfs {

// A change that one site has made and another lacks.
struct OwedChange {
  // Its bucket is keys::kSystemBucket for a change to the identities.
  Change change;
  // In the numbering of the site that made it. 0 if the change log does not name it.
  BatchId batch{};
  // For kVersionUpdated: when the version's tags, retention and legal hold last changed.
  Metadata edit_times;
  // Why the last try failed, if one did. Only the sender knows.
  std::string error;
};

// False ends the list.
using OwedVisitor = std::function<bool(const OwedChange&)>;

// What is known here of a site that sends, or once sent, to this one.
struct InboundSource {
  Uuid id;
  std::string name;
  bool is_peer = true;
  // By this site's clock. Absent for a MinIO site, which tells nothing.
  std::optional<Timestamp> last_heard;
  // By the source's clock. Every change that it made up to then is here, or is in the list. Absent
  // while its first copy or a resync is unfinished: the list then has gaps.
  std::optional<Timestamp> complete_until;
  std::optional<Watermark> watermark;
  // The last one that had no exceptions.
  std::optional<Watermark> last_whole;
  // For each earlier term in which it was active, the time of the last whole cut that arrived.
  std::map<TermId, Timestamp> term_ends;
  // As the source last said them.
  bool is_first_copy = false;
  uint64_t parked_count = 0;
  std::string parked_cause;
};

}  // namespace xlfs
