#pragma once

#include "engine/api/peer_view.h"

namespace xlfs {

// A change that one site has made and another lacks.
struct OwedChange {
  // For a change to the identities, the bucket is keys::kSystemBucket.
  Change change;
  // In the numbering of the site that made the change. 0 if the change log does not name it.
  BatchId batch{};
  // For kVersionUpdated: when the version's tags, retention and legal hold last changed.
  Metadata edit_times;
  // Why the last try failed, if one did. Only the sender knows.
  std::string error;
};

// Returning false ends the listing.
using OwedVisitor = std::function<bool(const OwedChange&)>;

// What is known here of a site that sends, or once sent, to this one.
struct InboundSource {
  Uuid id;
  std::string name;
  bool is_peer = true;
  // By this site's clock. Absent for a MinIO site, which sends no heartbeat.
  std::optional<Timestamp> last_heard;
  // By the source's clock. Every change that the source made up to then has arrived or is listed as
  // owed. Absent during its first copy or a resync, when the list may be incomplete.
  std::optional<Timestamp> complete_until;
  std::optional<Watermark> watermark;
  // The last watermark that had no exceptions.
  std::optional<Watermark> last_whole;
  // For each earlier term in which the source was active, the time of its last whole cut here.
  std::map<TermId, Timestamp> term_ends;
  // These three are from the source's last notice.
  bool is_first_copy = false;
  uint64_t parked_count = 0;
  std::string parked_cause;
};

}  // namespace xlfs
