#pragma once

#include <mutex>

#include "fusefs/history/tree_diff.h"

namespace xlfs {

// Estimates the bytes that each whole snapshot alone keeps: those that neither the snapshot before
// it nor the next one, or else the present tree, has. It compares each with its successor, and so
// costs as much as the changes between them. A figure is kept until a neighbour changes.
// Thread-safe.
class SnapshotSizes {
 public:
  // The references must outlive this object.
  SnapshotSizes(LocalStore& store, ChangeIndex& index) : store_(store), diff_(store, index) {}

  // By the snapshots' ids. The figure for the newest changes with every write, and is worked out
  // only if `with_newest`. The error of `go_on` ends the call.
  Result<std::map<Uuid, uint64_t>> measure(bool with_newest,
                                           const std::function<Result<void>()>& go_on);

 private:
  using View = std::optional<HistoryView>;
  Result<uint64_t> only_in(const HistoryView& view, const View& before, const View& after,
                           const std::function<Result<void>()>& go_on) const;

  LocalStore& store_;
  const TreeDiff diff_;
  // Held throughout a measurement.
  std::mutex mutex_;
};

}  // namespace xlfs
