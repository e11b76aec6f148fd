#include "fusefs/posix/quota_guard.h"

#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/node_places.h"

namespace xlfs {

QuotaGuard::Place QuotaGuard::place_of(const Node& node) const {
  std::string directory = node.is_live() || !node.file
                              ? std::string(directory_above(tree_.any_path_of(node)))
                              : node.file->home;
  return {std::move(directory), node.attributes.uid, node.attributes.gid};
}

// A file without a name takes space too, though the store does not count it.
UsageAmount QuotaGuard::used_by_orphans(const QuotaScope& scope) const {
  UsageAmount used;
  for (const NodePtr& node : overlay_.orphans()) {
    if (!node->displaced &&
        scope.covers(node->file->home, node->attributes.uid, node->attributes.gid))
      used.bytes += static_cast<int64_t>(node->data_bytes);
  }
  return used;
}

Result<void> QuotaGuard::settle(TreeLock& lock, const QuotaScope& scope) {
  const auto is_covered = [&](const Node& node) {
    return std::ranges::any_of(paths_touched_by(tree_, node), [&](const std::string& path) {
      return node.unsettled->has_new_access
                 ? path.starts_with(scope.directory)
                 : scope.covers(path, node.attributes.uid, node.attributes.gid);
    });
  };
  const auto known = estimates_.find(scope);
  const UsageAmount admitted = known == estimates_.end() ? UsageAmount() : known->second.admitted;
  XLFS_TRY(settler_.settle(lock, [&] { return overlay_.nodes(is_covered); },
                           {.is_routine = true, .skips_parked = true}));
  UsageAmount& settled = estimates_[scope].settled;
  settled = {.files = std::max(settled.files, admitted.files),
             .bytes = std::max(settled.bytes, admitted.bytes)};
  return {};
}

Result<void> QuotaGuard::admit(TreeLock& lock, const Place& place, const Place* except,
                               UsageAmount more, bool is_estimated) {
  if (more == UsageAmount()) return {};
  // Each quota is settled at most once, or other writers could keep this call here for ever.
  std::set<QuotaScope> settled;
  for (;;) {
    std::vector<QuotaUse> quotas =
        options_.usage->quotas_over(place.directory, place.uid, place.gid);
    std::erase_if(quotas, [except](const QuotaUse& quota) {
      return except != nullptr && quota.scope.covers(except->directory, except->uid, except->gid);
    });
    const QuotaUse* doubtful = nullptr;
    for (QuotaUse& quota : quotas) {
      quota.used.add(used_by_orphans(quota.scope));
      const auto estimate = estimates_.find(quota.scope);
      if (estimate != estimates_.end()) {
        if (overlay_.size() == 0) estimate->second.settled = estimate->second.admitted;
        if (!settled.contains(quota.scope)) {
          quota.used.add(estimate->second.admitted);
          quota.used.add(estimate->second.settled, -1);
        }
      }
      const Result<void> fits = quota.check_room(more.bytes, more.files);
      if (!fits && settled.contains(quota.scope)) return fits;
      if (!fits || estimate == estimates_.end()) doubtful = &quota;
    }
    if (doubtful != nullptr) {
      settled.insert(doubtful->scope);
      XLFS_TRY(settle(lock, doubtful->scope));
      continue;
    }
    for (const QuotaUse& quota : quotas)
      estimates_[quota.scope].admitted.add(is_estimated ? more : UsageAmount());
    return {};
  }
}

Result<void> QuotaGuard::admit_file(TreeLock& lock, const Place& place) {
  return admit(lock, place, nullptr, {.files = 1}, true);
}

Result<void> QuotaGuard::admit_data(TreeLock& lock, Node& node, ByteRange range) {
  if (range.first >= range.last || !exist()) return {};
  FileState& file = *node.file;
  // Overwritten bytes go on taking space if their version stays in the history.
  const bool stored_stays =
      node.is_live() && file.traits && file.traits->keeps_versions && !file.stored_is_checkpoint;
  uint64_t bytes = range.last - range.first;
  for (const Extent& extent : file.content.slice(range.first, range.last)) {
    if (!extent.is_hole() && !(stored_stays && extent.tick == kStoredTick)) bytes -= extent.length;
  }
  const Place place = place_of(node);
  file.home = place.directory;
  return admit(lock, place, nullptr, {.bytes = static_cast<int64_t>(bytes)}, node.is_live());
}

Result<void> QuotaGuard::admit_move(TreeLock& lock, const Node& node, const Place* from,
                                    const Place& to) {
  const uint64_t bytes = node.is_directory() || from == nullptr ? 0 : node.data_bytes;
  XLFS_TRY(admit(lock, to, from, {.files = 1, .bytes = static_cast<int64_t>(bytes)}, true));
  // The bytes of an orphan have been admitted, but from now on only the estimate has them.
  for (auto& [scope, estimate] : estimates_) {
    if (from == nullptr && scope.covers(to.directory, to.uid, to.gid))
      estimate.admitted.bytes += static_cast<int64_t>(node.data_bytes);
  }
  return {};
}

Result<void> QuotaGuard::check_directory_move(const std::string& from,
                                              const std::string& to) const {
  for (const QuotaUse& quota : options_.usage->quotas_below(concat(bucket_of(from), '/'))) {
    const std::string& limited = quota.scope.directory;
    if (limited.starts_with(from))
      return Error(ErrorCode::kBusy, limited,
                   " has a quota, which would stay behind; remove it, rename, and set it again");
    // The mover then copies the files one by one, and each is checked.
    if (limited.starts_with(to) || (to.starts_with(limited) && !from.starts_with(limited)))
      return Error(ErrorCode::kCrossDevice, "a directory cannot be renamed into the quota of ",
                   limited);
  }
  return {};
}

void QuotaGuard::limit(const Node& node, Capacity& capacity) const {
  const std::string path = node.at ? "" : tree_.any_path_of(node);
  std::vector<QuotaUse> quotas;
  if (exist()) quotas = options_.usage->quotas_over(path, kNoOwner, kNoOwner);
  if (auto own = path.empty() || !options_.bucket_quota ? std::nullopt
                                                        : options_.bucket_quota(bucket_of(path)))
    quotas.push_back(std::move(*own));
  const auto lower = [](std::optional<uint64_t> limit, int64_t used, uint64_t& total,
                        uint64_t& free) {
    if (!limit) return;
    total = std::min(total, *limit);
    free = std::min(free, *limit - std::clamp<uint64_t>(std::max<int64_t>(used, 0), 0, *limit));
  };
  for (QuotaUse& quota : quotas) {
    const auto is_new_there = [&](const Node& one) {
      return one.stored.empty() && tree_.any_path_of(one).starts_with(quota.scope.directory);
    };
    for (const NodePtr& added : overlay_.nodes(is_new_there))
      quota.used.add({.files = 1, .bytes = static_cast<int64_t>(added->data_bytes)});
    lower(quota.limits.bytes, quota.used.all_bytes(), capacity.total_bytes, capacity.free_bytes);
    lower(quota.limits.files, quota.used.all_files(), capacity.total_files, capacity.free_files);
  }
}

}  // namespace xlfs
