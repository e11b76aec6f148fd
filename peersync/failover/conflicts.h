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
  // Newest first. Those that a promotion left out have keys::kStrandedBy.
  std::vector<ObjectVersion> losers;
};

// The keys that have a true conflict or stranded versions, kept on the drives. They are found in
// the change log, and failing that by the scanner. Thread-safe.
class Conflicts : public ScanVisitor, ChangeConsumer {
 public:
  // Make it before anything releases the change log. The references must outlive it.
  Conflicts(LocalStore& store, const Clock& clock, const Logger& logger);
  ~Conflicts() override;

  void start() { follower_.start(); }
  void stop() { follower_.stop(); }

  // As of all that has been committed, in no order, until `visit` says no. Reads no other key.
  Result<void> list(const std::function<bool(Conflict)>& visit);
  // May lag a moment behind list().
  size_t count();
  // It has no losers if the key has no conflict.
  Result<Conflict> of(std::string_view bucket, std::string_view key);
  // Records, here and on every xlfs peer, that someone has decided against these losers.
  Result<void> settle(const Conflict& conflict);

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
  // Digests of bucket and key.
  std::set<std::string, std::less<>> indexed_;
  ChangeFollower follower_;
};

}  // namespace xlfs
