#pragma once

#include <map>
#include <set>

#include "engine/batch.h"

namespace xlfs {

// A key, or with an empty key a bucket.
struct Place {
  std::string bucket;
  std::string key;

  friend auto operator<=>(const Place&, const Place&) = default;
};

// A place where a peer may be behind. Which versions it lacks is read from their marks.
struct Work {
  Place place;
  // Removals are sent only when the log has reached them, so that what replaced the version, under
  // this key or another, has gone first. Each has the version's stamp.
  std::map<VersionId, Timestamp> removals;
  // For a key found without the log: every hidden entry. For a bucket: the log shows its removal.
  bool all_removals = false;

  // Of the earliest change that it stands for. 0 if that is not known.
  BatchId batch{};
  Timestamp since;
  uint64_t count = 1;
  uint64_t size_bytes = 0;

  // Takes in later work on the same place.
  void absorb(const Work& other);
};

// Whether a peer needs to hear of this change.
bool concerns_peers(const CommittedBatch& batch, const Change& change);
// One for each place, in the order of first mention.
std::vector<Work> work_in(std::span<const CommittedBatch> batches);

// What came of some Work.
struct Verdict {
  enum class Kind { kDone, kTooSlow, kFailed };

  Kind kind = Kind::kDone;
  std::string error;
  // The keys that hold the parts of versions that are still unsent.
  std::set<std::string> sources;
};

}  // namespace xlfs
