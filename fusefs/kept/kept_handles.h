#pragma once

#include <optional>
#include <unordered_map>

#include "fusefs/kept/kept_memory.h"

namespace xlfs {

// The files that the kernel has open. A handle is named after the request that opened it, so an
// open or a release that is served twice counts once. Thread-safe.
class KeptHandles {
 public:
  static uint64_t name_for(uint64_t request, bool for_writing) {
    return request << 1 | (for_writing ? 1 : 0);
  }
  static bool is_for_writing(uint64_t handle) { return (handle & 1) != 0; }

  explicit KeptHandles(KeptMemory& memory) : memory_(memory) {
    for (KeptBlock& block : memory.inherited(Kept::kHandle)) {
      const uint64_t handle = block.word(kHandle);
      open_[handle] = std::move(block);
    }
  }

  void add(uint64_t handle, uint64_t node) {
    const std::lock_guard lock(mutex_);
    open_[handle] = memory_.keep(Kept::kHandle, {}, {handle, node});
  }
  // Gives false if it was not open.
  bool remove(uint64_t handle) {
    const std::lock_guard lock(mutex_);
    return open_.erase(handle) > 0;
  }
  std::optional<uint64_t> node_of(uint64_t handle) {
    const std::lock_guard lock(mutex_);
    const auto found = open_.find(handle);
    return found == open_.end() ? std::nullopt : std::optional(found->second.word(kNode).load());
  }
  // Gives true unless it has been called for this handle before.
  bool note_write(uint64_t handle) {
    const std::lock_guard lock(mutex_);
    const auto found = open_.find(handle);
    return found != open_.end() && found->second.word(kWasWritten).exchange(1) == 0;
  }
  // Each handle with its node.
  std::vector<std::pair<uint64_t, uint64_t>> all() {
    const std::lock_guard lock(mutex_);
    std::vector<std::pair<uint64_t, uint64_t>> handles;
    handles.reserve(open_.size());
    for (const auto& [handle, block] : open_) handles.emplace_back(handle, block.word(kNode));
    return handles;
  }

 private:
  enum Word : size_t { kHandle, kNode, kWasWritten };

  KeptMemory& memory_;
  std::mutex mutex_;
  std::unordered_map<uint64_t, KeptBlock> open_;
};

}  // namespace xlfs
