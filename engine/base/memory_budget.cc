#include "engine/base/memory_budget.h"

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace xlfs {
namespace {

struct Account {
  std::mutex mutex;
  uint64_t used_bytes = 0;
  // First come, first served, so that small leases cannot starve a large one.
  std::deque<std::condition_variable*> waiters;

  bool has_room(MemoryUse use, uint64_t bytes) const {
    return used_bytes == 0 || used_bytes + bytes <= share_of_memory(use);
  }
  void wake_next() const {
    if (!waiters.empty()) waiters.front()->notify_one();
  }
};

// Never destroyed, since the thread of a hung drive may outlive main().
Account& account_of(MemoryUse use) {
  static auto* const kAccounts = new std::array<Account, size_t(MemoryUse::kRemoteCache) + 1>;
  return (*kAccounts)[static_cast<size_t>(use)];
}

}  // namespace

MemoryLease::MemoryLease(MemoryLease&& other) noexcept
    : use_(other.use_), bytes_(std::exchange(other.bytes_, 0)) {}

MemoryLease& MemoryLease::operator=(MemoryLease&& other) noexcept {
  std::swap(use_, other.use_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MemoryLease::~MemoryLease() {
  if (bytes_ == 0) return;
  Account& account = account_of(use_);
  const std::lock_guard lock(account.mutex);
  account.used_bytes -= bytes_;
  account.wake_next();
}

MemoryLease MemoryLease::await(MemoryUse use, uint64_t bytes) {
  if (bytes == 0) return {};
  Account& account = account_of(use);
  std::condition_variable turn;
  std::unique_lock lock(account.mutex);
  account.waiters.push_back(&turn);
  turn.wait(lock, [&] { return account.waiters.front() == &turn && account.has_room(use, bytes); });
  account.waiters.pop_front();
  account.used_bytes += bytes;
  account.wake_next();
  return {use, bytes};
}

std::optional<MemoryLease> MemoryLease::try_take(MemoryUse use, uint64_t bytes) {
  Account& account = account_of(use);
  const std::lock_guard lock(account.mutex);
  if (!account.waiters.empty() || !account.has_room(use, bytes)) return std::nullopt;
  account.used_bytes += bytes;
  return MemoryLease(use, bytes);
}

MemoryLease MemoryLease::overdraw(MemoryUse use, uint64_t bytes) {
  Account& account = account_of(use);
  const std::lock_guard lock(account.mutex);
  account.used_bytes += bytes;
  return {use, bytes};
}

bool MemoryLease::is_overdrawn(MemoryUse use) {
  Account& account = account_of(use);
  const std::lock_guard lock(account.mutex);
  return account.used_bytes > share_of_memory(use);
}

}  // namespace xlfs
