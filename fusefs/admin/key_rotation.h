#pragma once

#include <stop_token>

#include "engine/api/reseal_report.h"
#include "fusefs/backup/backups.h"
#include "fusefs/config/site_config.h"
#include "fusefs/posix/volume.h"

namespace xlfs {

// Frees a site of its retired master keys, and says when they can be dropped. Thread-safe.
//
// It keeps no state on the drives. Each start with a retired key checks everything again, which
// takes one walk of the metadata if nothing is left to do.
class KeyRotation {
 public:
  // The references must outlive this object.
  struct Wiring {
    const SiteConfig& config;
    LocalStore& store;
    // Makes one pass over the store.
    std::function<Result<ResealReport>(const ResealProgress&)> reseal;
    Volume& volume;
    Backups& backups;
    const Logger& logger;
  };

  explicit KeyRotation(Wiring wiring) : wiring_(std::move(wiring)) {}

  // Returns when nothing needs a retired key, or when it is stopped. After a failure it tries
  // again, ever more slowly.
  void run(const std::stop_token& stop);
  // One line for the status. Empty if the site has no retired key.
  std::string warning() const;

 private:
  bool has_retired_keys() const;
  Result<void> try_to_finish();
  Result<void> free_store();
  Result<void> check_drives();

  const Wiring wiring_;
  // Only run() uses this.
  bool is_store_free_ = false;

  mutable std::mutex mutex_;
  uint64_t objects_seen_ = 0;
  // Why the last try failed, or "".
  std::string obstacle_;
  bool is_finished_ = false;
};

}  // namespace xlfs
