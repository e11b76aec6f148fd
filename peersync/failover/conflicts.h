#pragma once

#include <set>

#include "engine/scan/scan_visitor.h"
#include "peersync/state/change_follower.h"

namespace xlfs {

struct Conflict {
  std::string bucket;
  std::string key;
  // A null delete marker if the key has no version but stranded ones.
  ObjectVersion current;
  // The versions that lost, newest first. Those that a promotion stranded have keys::kStrandedBy.
  std::vector<ObjectVersion> losers;
};

// An index, kept on the drives, of the keys that have a conflict or stranded versions. Thread-safe.
//
// A key's history alone says whether it has a conflict (lineage.h), so the index only says where to
// look, and each key is read again when it is listed. New conflicts are found by following the
// change log, and failing that by the scanner. A conflict is resolved by an empty record in the
// bucket for each loser. Those records replicate, so resolving it on one xlfs site does so on all.
class Conflicts : public ScanVisitor, ChangeConsumer {
 public:
  // Construct this before anything releases the change log. The references must outlive it.
  Conflicts(LocalStore& store, const Clock& clock, const Logger& logger);
  ~Conflicts() override;

  void start() { follower_.start(); }
  void stop() { follower_.stop(); }

  // Visits the conflicts as of all that has been committed, in no order, until `visit` gives false.
  // Only the keys in the index are read.
  Result<void> list(const std::function<bool(Conflict)>& visit);
  // May lag a moment behind list().
  size_t count();
  // The result has no losers if the key has no conflict.
  Result<Conflict> of(std::string_view bucket, std::string_view key);
  // Resolves the conflict against these losers, here and on every xlfs peer.
  Result<void> resolve(const Conflict& conflict);

  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;

 private:
  bool wants_changes() override;
  Result<void> consume(std::span<const CommittedBatch> batches) override;
  // The scanner finds what was missed.
  void missed_changes() override {}

  // Brings the index up to date for one key.
  Result<Conflict> review(std::string_view bucket, std::string_view key);
  Result<Conflict> review_indexed(const std::string& digest);
  bool is_indexed(std::string_view digest);
  std::set<std::string, std::less<>> indexed();

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  // Held through a review. Taken before `mutex_`.
  std::mutex review_mutex_;
  std::mutex mutex_;
  // The digest of the bucket and key of each conflict.
  std::set<std::string, std::less<>> indexed_;
  ChangeFollower follower_;
};

}  // namespace xlfs
