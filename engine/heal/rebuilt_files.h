#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "engine/drive/drive_mask.h"

namespace xlfs {

// The files that several parts share, and that a heal has already put on a drive. The next part
// that has such a file links to it, so a healed drive holds no more than the others. Thread-safe.
class RebuiltFiles {
 public:
  struct Copy {
    std::string path;
    DriveMask drives;
  };

  // Hold this while a file is rebuilt, so that two threads do not each make a copy.
  std::unique_lock<std::mutex> lock(const std::string& name) {
    return std::unique_lock(turns_[std::hash<std::string>()(name) % turns_.size()]);
  }

  std::optional<Copy> find(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    const auto found = copies_.find(name);
    return found == copies_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const std::string& name, Copy copy) {
    const std::lock_guard lock(mutex_);
    if (copies_.size() == kMaxRemembered) copies_.clear();
    copies_[name] = std::move(copy);
  }

 private:
  static constexpr size_t kMaxRemembered = 100'000;

  std::array<std::mutex, 32> turns_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Copy> copies_;
};

}  // namespace xlfs
