#pragma once

#include "fusefs/history/history.h"
#include "fusefs/history/tree_diff.h"
#include "fusefs/posix/volume.h"

namespace xlfs {

// Lists, compares and restores the old versions in a shared store. Thread-safe.
//
// As on a site, a restore only adds versions and delete markers, and can be run again. Each write
// has the condition that its key is as it was just seen. Places are what Volume::locate gives.
class SharedHistory {
 public:
  // `root` is the store path of the mount's root. The references must outlive this object.
  SharedHistory(SharedStore& store, Volume& volume, std::string root, const Clock& clock)
      : store_(store), volume_(volume), root_(std::move(root)), clock_(clock) {}

  // As History's.
  Result<std::vector<ObjectVersion>> versions(const KeyScope& place);
  Result<RestoreReport> restore_version(const KeyScope& file, std::string_view version_name);
  // `place` is a store path. With a `target`, it does as copy_past_tree() does.
  Result<RestoreReport> restore_tree(const std::string& place, Timestamp at,
                                     const std::optional<std::string>& target,
                                     const RestoreOptions& options);
  // As TreeDiff::run.
  Result<void> diff(const std::string& place, Timestamp from, std::optional<Timestamp> to,
                    const TreeDiff::Visitor& visit, const std::function<Result<void>()>& go_on);

 private:
  // One path to change. Without `then` it is deleted.
  struct Step {
    std::string path;
    std::string source;
    std::optional<TreeReader::Entry> then;
    // The file that the path had when the step was planned.
    std::optional<ObjectVersion> now;
  };

  Result<std::vector<Step>> plan_restore(const std::string& place, Timestamp at,
                                         RestoreReport& report,
                                         const std::function<Result<void>()>& go_on);
  Result<std::vector<Step>> plan_copy(const std::string& place, Timestamp at,
                                      const std::string& target, RestoreReport& report,
                                      const std::function<Result<void>()>& go_on);
  Result<Operation> operation_for(const Step& step);
  Result<void> take(std::span<const Step> steps, const RestoreOptions& options,
                    RestoreReport& report);

  SharedStore& store_;
  Volume& volume_;
  const std::string root_;
  const Clock& clock_;
};

}  // namespace xlfs
