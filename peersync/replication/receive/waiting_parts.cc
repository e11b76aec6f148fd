#include "peersync/replication/receive/waiting_parts.h"

namespace xlfs {
namespace {

constexpr size_t kMaxWaitingParts = 5 * kMaxParts;

}  // namespace

Result<void> WaitingParts::add(const PartPtr& part) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() >= kMaxWaitingParts) {
    return Error(ErrorCode::kBusy, "too many parts are waiting for their versions");
  }
  waiting_[part->id()] = {part, steady_now()};
  return {};
}

PartPtr WaitingParts::find(const PartId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = waiting_.find(id);
  if (found == waiting_.end()) return nullptr;
  found->second.mentioned_at = steady_now();
  return found->second.part;
}

void WaitingParts::remove(const PartId& id) {
  const std::lock_guard lock(mutex_);
  waiting_.erase(id);
}

void WaitingParts::drop_older_than(std::chrono::seconds age) {
  const auto cutoff = steady_now() - age;
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](const auto& entry) { return entry.second.mentioned_at < cutoff; });
}

}  // namespace xlfs
