#pragma once

#include <chrono>

#include "engine/api/fence.h"
#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"

namespace xlfs {

struct PurgeCounts {
  uint64_t versions = 0;
  uint64_t delete_markers = 0;
  // The sizes as clients see them. Less space is freed if other versions share the parts.
  uint64_t bytes = 0;
  // Versions that are old enough, but were kept because a peer is still owed them, object lock or a
  // snapshot holds them, or their key has a conflict.
  uint64_t kept = 0;
  // Those of them that a snapshot holds.
  uint64_t in_snapshots = 0;
};

// Decides which of a key's old versions may be removed.
struct PurgeRule {
  // `newer` counts the non-current versions that are newer than this one, checkpoints aside.
  std::function<bool(std::string_view key, const ObjectVersion&, Timestamp replaced_at,
                     uint64_t newer)>
      takes_version;
  // Asked about a current delete marker, once no older version is left.
  std::function<bool(std::string_view key, const ObjectVersion&)> takes_marker;
  // For Batch::note.
  std::string note;
};

// Removes what `rule` takes of one key, unless a peer is still owed it, a lock or a snapshot holds
// it, or the key has a conflict.
Result<PurgeCounts> purge_key(LocalStore& store, const Clock& clock, std::string_view bucket,
                              std::string_view key, std::span<const ObjectVersion> entries,
                              PurgeRule rule);

struct PurgeOptions {
  // May be empty. It is polled, and gives kUnavailable.
  std::function<bool()> cancelled;
  // If this is set, it is shown each version that would be removed, with its "BUCKET/KEY", and
  // nothing is changed.
  std::function<void(const std::string& path, const ObjectVersion&)> dry_run;
};

// Removes the versions in `scope` that have been non-current for `older_than`, and delete markers
// of that age with nothing left behind them. What each key shows now stays as it is, so this needs
// no lease. A site that takes no writes removes only its own copies.
Result<PurgeCounts> purge(LocalStore& store, const Clock& clock, const KeyScope& scope,
                          std::chrono::nanoseconds older_than, const PurgeOptions& options = {});

// Purges each key that it is shown of what is older than the store's history. Where there is no
// history, it removes only the copies that were kept for snapshots which have since been deleted.
class ExpiryVisitor : public ScanVisitor {
 public:
  ExpiryVisitor(LocalStore& store, const Clock& clock, const Logger& logger)
      : store_(store), clock_(clock), logger_(logger) {}
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;
  void end_cycle() override;

 private:
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
};

}  // namespace xlfs
