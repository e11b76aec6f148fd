#include "engine/commit/key_locks.h"

#include <algorithm>

namespace xlfs {

bool KeyLocks::Request::conflicts_with(const Request& other) const {
  if (everything || other.everything) return true;
  if (other.paths.size() < paths.size()) return other.conflicts_with(*this);
  return std::ranges::any_of(paths,
                             [&](const std::string& path) { return other.paths.contains(path); });
}

KeyLocks::Guard::Guard(KeyLocks& locks, Request request) : locks_(locks) {
  std::unique_lock lock(locks_.mutex_);
  request_ = locks_.requests_.insert(locks_.requests_.end(), std::move(request));
  locks_.released_.wait(lock, [this] {
    return std::none_of(locks_.requests_.begin(), request_, [this](const Request& earlier) {
      return earlier.conflicts_with(*request_);
    });
  });
}

KeyLocks::Guard::~Guard() {
  const std::lock_guard lock(locks_.mutex_);
  locks_.requests_.erase(request_);
  locks_.released_.notify_all();
}

}  // namespace xlfs
