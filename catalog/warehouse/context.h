#pragma once

#include <atomic>
#include <mutex>

#include "catalog/replica/settings.h"
#include "engine/api/fence.h"

namespace xlfs::catalog {

enum class Role : uint8_t {
  kPrimary,
  kReplica,
  // A replica during a failover. It takes nothing more from its peer.
  kPromoting,
  // An old primary that takes its peer's files, and still shows its own catalog.
  kResyncing,
  // An old primary that follows its peer, and shows no catalog until it has been cross-checked.
  kRebuilding,
};

inline bool takes_inbound(Role role) {
  return role != Role::kPrimary && role != Role::kPromoting;
}
inline bool follows(Role role) {
  return role != Role::kPrimary && role != Role::kResyncing;
}

// What all of a site's warehouses share. Thread-safe once the fence is set.
class Context {
 public:
  // The references must outlive the context.
  Context(LocalStore& on_store, const Clock& on_clock, const Logger& on_logger)
      : store(on_store), clock(on_clock), logger(on_logger) {}

  // The settings in force. During a failover they are strict, and have no pause between tables.
  Settings settings() const {
    const std::lock_guard lock(mutex_);
    Settings applied = settings_;
    if (role == Role::kPromoting) {
      applied.is_strict = true;
      applied.table_pause = {};
    }
    return applied;
  }
  // Whether the catalog moves on only in a scan, rather than whenever a file arrives.
  bool is_paused() const { return role == Role::kReplica && settings().pauses_between_scans(); }
  void set_settings(const Settings& settings) {
    const std::lock_guard lock(mutex_);
    settings_ = settings;
  }

  LocalStore& store;
  const Clock& clock;
  const Logger& logger;
  Fence* fence = &no_mount_;
  std::atomic<Role> role = Role::kPrimary;
  // Counts the failovers that replaced a primary. Of two primaries, the one with the lower count
  // gives way. This is separate from the terms of the site's replication.
  std::atomic<uint64_t> term = 0;
  std::atomic<bool> stopping = false;

 private:
  Fence no_mount_;
  mutable std::mutex mutex_;
  Settings settings_ = settings_from({});
};

}  // namespace xlfs::catalog
