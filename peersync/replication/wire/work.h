#pragma once

#include <map>
#include <set>

#include "engine/api/batch.h"
#include "engine/past/gap_records.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// In the system bucket: the webhook targets of the group's sites. They are sent with the
// identities.
constexpr std::string_view kSharedTargetsKey = "config/xlfs/webhook-targets.json";

// How much of the change log a reader that only counts or lists takes in one call.
constexpr size_t kChangesAtOnce = 4096;

// A state of the store that the mount's programs really passed through.
struct Cut {
  BatchId batch{};
  Timestamp at;
  // The parked changes that the cut lacks, by "BUCKET/KEY".
  Gaps exceptions;
};

// A key or, if `key` is empty, a bucket itself. The system bucket stands for the identities.
struct Place {
  std::string bucket;
  std::string key;

  friend auto operator<=>(const Place&, const Place&) = default;
};

constexpr BatchId kNoBatch{UINT64_MAX};

// A place at which a peer may be behind. The versions' marks say which of them the peer lacks.
struct Work {
  Place place;
  // The removed versions, with their stamps. A removal is sent only when the cursor reaches it in
  // the log, so that whatever replaced the version, under this key or another, has been sent first.
  std::map<VersionId, Timestamp> removals;
  // For a key found without the log: send every removal. For a bucket: the log shows its removal.
  bool all_removals = false;

  // Versions to offer even if their marks say that the peer has them.
  std::set<VersionId> resent;

  // The batch and time of the earliest change in this work. The batch is 0 if the log does not name
  // the change, and kNoBatch if the work only resends.
  BatchId batch{};
  Timestamp since;
  uint64_t count = 1;
  uint64_t size_bytes = 0;

  // Merges later work on the same place into this work.
  void absorb(const Work& other);
};

// The note of a batch that is committed as Writer::kPeer, and yet must be sent to the peers. Such a
// batch holds removals that this site passes on, or what a new term strands or puts back.
constexpr std::string_view kPassedOnNote = "passed on";

// Whether a peer needs to hear of this change.
bool concerns_peers(const CommittedBatch& batch, const Change& change);
Place place_of(const Change& change);
// Counts one change, with the size of the version or the patch that it adds, if any.
Tally tally_of(const Change& change);
uint64_t bytes_to_send(const ObjectVersion& version);
// Gives one Work for each place that the batches change, in the order of first mention.
std::vector<Work> work_in(std::span<const CommittedBatch> batches);

// The batch that made `version`, if `site` did.
std::optional<BatchId> batch_at(const Uuid& site, const ObjectVersion& version);

// Whether a transfer must be quick, because many small ones wait, or may take as long as it needs.
enum class Pace { kQuick, kPatient };

// The result of trying to send one Work.
struct Verdict {
  enum class Kind { kDone, kTooSlow, kFailed };

  Kind kind = Kind::kDone;
  std::string error;
  // The keys that hold the parts of versions that are still unsent.
  std::set<std::string> sources;
  // The stretch of time for which the peer's view of the key is wrong without the unsent versions.
  std::optional<Gap> lacking;
  // The same stretches, for versions that will never be sent.
  Gaps given_up;
};

}  // namespace xlfs
