#pragma once

#include <map>
#include <set>

#include "engine/api/batch.h"
#include "engine/past/gap_records.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// How much of the change log a reader that only counts or lists takes in one call.
constexpr size_t kChangesAtOnce = 4096;

// A state of the store that its programs passed through.
struct Cut {
  BatchId batch{};
  Timestamp at;
  // The parked changes that it goes on without, by "BUCKET/KEY".
  Gaps exceptions;
};

// A key, or with an empty key a bucket. The system bucket stands for the identities.
struct Place {
  std::string bucket;
  std::string key;

  friend auto operator<=>(const Place&, const Place&) = default;
};

constexpr BatchId kNoBatch{UINT64_MAX};

// A place where a peer may be behind. Which versions it lacks is read from their marks.
struct Work {
  Place place;
  // Removals are sent only when the log has reached them, so that what replaced the version, under
  // this key or another, has gone first. Each has the version's stamp.
  std::map<VersionId, Timestamp> removals;
  // For a key found without the log: every hidden entry. For a bucket: the log shows its removal.
  bool all_removals = false;

  // To be offered whatever their marks say.
  std::set<VersionId> resent;

  // Of the earliest change that it stands for. 0 if the log does not name it, and kNoBatch if it is
  // only resent.
  BatchId batch{};
  Timestamp since;
  uint64_t count = 1;
  uint64_t size_bytes = 0;

  // Takes in later work on the same place.
  void absorb(const Work& other);
};

// The note of a batch that this site commits as a peer would, and yet must tell its peers of. It
// holds removals that it passes on, or what a new term strands or puts back.
constexpr std::string_view kPassedOnNote = "passed on";

// Whether a peer needs to hear of this change.
bool concerns_peers(const CommittedBatch& batch, const Change& change);
Place place_of(const Change& change);
// One change, and the size of the version that it adds.
Tally tally_of(const Change& change);
// One for each place, in the order of first mention.
std::vector<Work> work_in(std::span<const CommittedBatch> batches);

// The batch that made `version`, if `site` did.
std::optional<BatchId> batch_at(const Uuid& site, const ObjectVersion& version);

// Whether a transfer is one among many small ones, or may take as long as it needs.
enum class Pace { kQuick, kPatient };

// What came of some Work.
struct Verdict {
  enum class Kind { kDone, kTooSlow, kFailed };

  Kind kind = Kind::kDone;
  std::string error;
  // The keys that hold the parts of versions that are still unsent.
  std::set<std::string> sources;
  // For how long the peer's view of the key is wrong without those versions.
  std::optional<Gap> lacking;
  // The same for versions that will never be sent.
  Gaps given_up;
};

}  // namespace xlfs
