#include "fusefs/kernel/invalidator.h"

#include <linux/fuse.h>
#include <sys/uio.h>

#include <array>
#include <set>

#include "fusefs/kernel/fuse_api.h"

namespace xlfs {
namespace {

// FUSE_NOTIFY_PRUNE, which is newer than Debian 12's headers and libfuse. Node ids follow it.
constexpr int32_t kNotifyPrune = 9;
struct PruneNotice {
  uint32_t count = 0;
  uint32_t padding = 0;
  uint64_t spare = 0;
};

constexpr size_t kMaxQueuedSurplus = 65536;

}  // namespace

Invalidator::Invalidator(fuse_session* session) : session_(session), thread_([this] { run(); }) {}

void Invalidator::add(Request request) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  queue_.push_back(std::move(request));
  ++added_;
  changed_.notify_all();
}

void Invalidator::prune(std::vector<Surplus> nodes) {
  const std::lock_guard lock(mutex_);
  if (stopping_ || surplus_.size() >= kMaxQueuedSurplus) return;
  std::move(nodes.begin(), nodes.end(), std::back_inserter(surplus_));
  changed_.notify_all();
}

// A kernel that does not know the notice drops a node along with its entry.
void Invalidator::send_prune(const std::vector<Surplus>& nodes) {
  std::vector<NodeId> ids;
  ids.reserve(nodes.size());
  for (const Surplus& surplus : nodes) ids.push_back(surplus.node);
  PruneNotice notice{.count = static_cast<uint32_t>(ids.size())};
  const size_t id_bytes = ids.size() * sizeof(NodeId);
  fuse_out_header header{.error = kNotifyPrune};
  header.len = static_cast<uint32_t>(sizeof header + sizeof notice + id_bytes);
  const std::array<iovec, 3> pieces = {
      {{&header, sizeof header}, {&notice, sizeof notice}, {ids.data(), id_bytes}}};
  if (writev(fuse_session_fd(session_), pieces.data(), pieces.size()) >= 0) return;
  for (const auto& [node, parent, name] : nodes) {
    if (name.empty()) continue;
    fuse_lowlevel_notify_inval_entry(session_, static_cast<fuse_ino_t>(parent), name.c_str(),
                                     name.size());
  }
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
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty() || !surplus_.empty(); });
    if (stopping_) return;
    const std::set<Request> requests(queue_.begin(), queue_.end());
    const uint64_t taken = added_;
    queue_.clear();
    const std::vector<Surplus> surplus = std::exchange(surplus_, {});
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
    if (!surplus.empty()) send_prune(surplus);
    lock.lock();
    done_ = taken;
    changed_.notify_all();
  }
}

}  // namespace xlfs
