#pragma once

#include "fusefs/settle/settler.h"

namespace xlfs {

// Holds the mount's calls to the quotas of directories, users and groups. Every call needs the
// tree's lock, and may release it.
//
// The store counts what has settled. For the rest, each quota has an estimate that is never too
// low: the sum of all that was admitted. A call that does not fit beside the estimate first settles
// the changes that the quota covers, and so is refused only on the store's exact count.
class QuotaGuard {
 public:
  // Where something lies, and whose it is.
  struct Place {
    // The store path of a directory.
    std::string directory;
    uint32_t uid = 0;
    uint32_t gid = 0;
  };

  QuotaGuard(Tree& tree, Overlay& overlay, Settler& settler, const VolumeOptions& options)
      : tree_(tree), overlay_(overlay), settler_(settler), options_(options) {}

  // Without a quota the other calls do nothing, so their arguments need not be worked out.
  bool exist() const { return options_.usage != nullptr && options_.usage->has_quotas(); }
  Place place_of(const Node& node) const;

  Result<void> admit_file(TreeLock& lock, const Place& place);
  // For data that is about to be put in `range` of an open file.
  Result<void> admit_data(TreeLock& lock, Node& file, ByteRange range);
  // For a node that gets a name in another directory, or another owner. `from` is null for a file
  // that no quota has counted.
  Result<void> admit_move(TreeLock& lock, const Node& node, const Place* from, const Place& to);
  // For a directory that is renamed from one store path to another.
  Result<void> check_directory_move(const std::string& from, const std::string& to) const;

  // Lowers `capacity` to the quotas of the directories above `node`, and of its bucket.
  void limit(const Node& node, Capacity& capacity) const;

 private:
  Result<void> admit(TreeLock& lock, const Place& place, const Place* except, UsageAmount more,
                     bool is_estimated);
  UsageAmount used_by_orphans(const QuotaScope& scope) const;
  Result<void> settle(TreeLock& lock, const QuotaScope& scope);

  Tree& tree_;
  Overlay& overlay_;
  Settler& settler_;
  const VolumeOptions& options_;
  // For each quota whose changes have been settled once: all that was admitted, and how much of
  // that is known to be in the store's count.
  struct Estimate {
    UsageAmount admitted;
    UsageAmount settled;
  };
  std::map<QuotaScope, Estimate> estimates_;
};

}  // namespace xlfs
