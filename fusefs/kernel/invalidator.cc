#include "fusefs/kernel/invalidator.h"

#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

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
// A request that takes this long is waiting for a lock.
constexpr std::chrono::milliseconds kHeldUpAfter(10);
constexpr size_t kMaxSenders = 64;

}  // namespace

Invalidator::Invalidator(fuse_session* session) : session_(session) {
  threads_.emplace_back([this] { run(); });
}

void Invalidator::add(Request request) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  const NodeId directory = request.second.empty() ? kTopNode : request.first;
  Lane& lane = lanes_[directory];
  if (lane.queued.empty() && !lane.busy_since) ready_.push_back(directory);
  lane.queued.insert(std::move(request));
  lane.first_queued = std::min(lane.first_queued, ++added_);
  add_thread_if_all_held_up();
  changed_.notify_all();
}

void Invalidator::count_waiting_directory(int change) {
  const std::lock_guard lock(mutex_);
  waiting_directories_ += change;
}

bool Invalidator::is_held_up(const Lane& lane) const {
  return waiting_directories_ > 0 && lane.busy_since &&
         *lane.busy_since + kHeldUpAfter < steady_now();
}

void Invalidator::add_thread_if_all_held_up() {
  const size_t held_up =
      std::ranges::count_if(busy_, [this](NodeId id) { return is_held_up(lanes_[id]); });
  if (stopping_ || ready_.empty() || threads_.size() >= kMaxSenders) return;
  // Pruning may need any directory's lock.
  if (held_up + (is_pruning_ && waiting_directories_ > 0 ? 1 : 0) >= threads_.size())
    threads_.emplace_back([this] { run(); });
}

void Invalidator::prune(std::vector<Surplus> nodes) {
  const std::lock_guard lock(mutex_);
  if (stopping_ || surplus_.size() >= kMaxQueuedSurplus) return;
  std::move(nodes.begin(), nodes.end(), std::back_inserter(surplus_));
  changed_.notify_all();
}

// If the kernel does not know the notice, the nodes' entries are invalidated, which drops them too.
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
  const auto is_awaited = [this, wanted = added_](const auto& entry) {
    const Lane& lane = entry.second;
    return std::min(lane.first_queued, lane.first_taken) <= wanted && !is_held_up(lane);
  };
  while (!stopping_ && std::ranges::any_of(lanes_, is_awaited)) {
    add_thread_if_all_held_up();
    changed_.wait_for(lock, kHeldUpAfter);
  }
}

void Invalidator::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::vector<std::jthread> ending = std::exchange(threads_, {});
  lock.unlock();
  changed_.notify_all();
}

void Invalidator::send(std::unique_lock<std::mutex>& lock, NodeId directory) {
  Lane& lane = lanes_[directory];
  busy_.insert(directory);
  lane.first_taken = std::exchange(lane.first_queued, UINT64_MAX);
  for (const auto& [node, name] : std::exchange(lane.queued, {})) {
    lane.busy_since = steady_now();
    lock.unlock();
    // Failures are ignored. They usually mean that the kernel had already forgotten the node.
    const auto id = static_cast<fuse_ino_t>(node);
    if (name.empty()) {
      fuse_lowlevel_notify_inval_inode(session_, id, -1, 0);
    } else {
      fuse_lowlevel_notify_inval_entry(session_, id, name.c_str(), name.size());
    }
    lock.lock();
  }
  busy_.erase(directory);
  lane.first_taken = UINT64_MAX;
  lane.busy_since.reset();
  if (lane.queued.empty()) {
    lanes_.erase(directory);
  } else {
    ready_.push_back(directory);
  }
  changed_.notify_all();
}

void Invalidator::run() {
  // The kernel may hold this thread, even after kill -9, until a call that is in progress has been
  // answered. Only the next serving process will do that, so the thread must keep no drive locked.
  const unsigned device = fuse_session_fd(session_);
  close_range(device + 1, ~0U, CLOSE_RANGE_UNSHARE);
  close_range(STDERR_FILENO + 1, device - 1, 0);
  std::unique_lock lock(mutex_);
  const auto may_prune = [this] { return !surplus_.empty() && !is_pruning_; };
  for (;;) {
    changed_.wait(lock, [&] { return stopping_ || !ready_.empty() || may_prune(); });
    if (stopping_) return;
    if (!ready_.empty()) {
      const NodeId directory = ready_.front();
      ready_.pop_front();
      send(lock, directory);
    }
    if (!may_prune()) continue;
    const std::vector<Surplus> surplus = std::exchange(surplus_, {});
    is_pruning_ = true;
    lock.unlock();
    send_prune(surplus);
    lock.lock();
    is_pruning_ = false;
  }
}

}  // namespace xlfs
