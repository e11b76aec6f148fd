#include "peersync/replication/wire/history_cache.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr size_t kHistoriesKept = 8;

}  // namespace

Result<HistoryCache::Entries> HistoryCache::of(const Place& place) {
  if (const auto found = kept_.find(place); found != kept_.end()) return found->second;
  if (kept_.size() == kHistoriesKept) {
    const auto length = [](const auto& history) { return history.second->size(); };
    kept_.erase(std::ranges::min_element(kept_, {}, length));
  }
  auto entries = XLFS_TRY(store_.entries(place.bucket, place.key));
  return kept_[place] = std::make_shared<const std::vector<ObjectVersion>>(std::move(entries));
}

}  // namespace xlfs
