#include "fusefs/kernel/invalidator.h"

#include <set>

#include "fusefs/kernel/fuse_api.h"

namespace xlfs {

Invalidator::Invalidator(fuse_session* session) : session_(session), thread_([this] { run(); }) {}

void Invalidator::add(Request request) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  queue_.push_back(std::move(request));
  ++added_;
  changed_.notify_all();
}

void Invalidator::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, wanted = added_] { return stopping_ || done_ >= wanted; });
}

void Invalidator::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Invalidator::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const std::set<Request> requests(queue_.begin(), queue_.end());
    const uint64_t taken = added_;
    queue_.clear();
    lock.unlock();
    // The usual failure is that the kernel had already forgotten.
    for (const auto& [node, name] : requests) {
      const auto id = static_cast<fuse_ino_t>(node);
      if (name.empty()) {
        fuse_lowlevel_notify_inval_inode(session_, id, -1, 0);
      } else {
        fuse_lowlevel_notify_inval_entry(session_, id, name.c_str(), name.size());
      }
    }
    lock.lock();
    done_ = taken;
    changed_.notify_all();
  }
}

}  // namespace xlfs
