#pragma once

#include <condition_variable>

#include "catalog/admin/job.h"
#include "catalog/admin/peer_sites.h"
#include "catalog/warehouse/replica_poller.h"

namespace xlfs::catalog {

// The site's role in tables replication, and the operations that change it. Those that start work
// check that it is allowed, and return at once. Thread-safe.
class Failover {
 public:
  // The references must outlive it.
  Failover(Context& context, Warehouses& warehouses, ReplicaPoller& poller, PeerSites& sites,
           ServerConfig& config)
      : context_(context),
        warehouses_(warehouses),
        poller_(poller),
        sites_(sites),
        config_(config) {}

  // Adds the settings, and sets the role from them.
  Result<void> load();
  void start();
  void stop();

  Result<void> start_failover();
  // As Tables::take_over. It waits for the failover.
  Result<void> take_over();
  Result<void> open_resync();
  Result<void> start_rebuild();
  Result<void> start_reset();
  Result<void> start_backfill();
  Result<void> cancel_backfill();

  JobStatus failover_status() const { return failover_.status(); }
  // Of the last rebuild or reset.
  JobStatus rebuild_status() const { return rebuild_.status(); }
  JobStatus backfill_status() const { return backfill_.status(); }

  // Asks the peers for their roles, as happens every few seconds anyway.
  void survey_peers();
  // Does no I/O.
  std::vector<std::string> warnings() const;

 private:
  Result<void> check_settings(const Settings& proposed) const;
  void apply_settings(const Settings& settings);
  Result<void> check_idle() const;
  Result<void> enter_phase(Role phase);
  Result<void> begin_failover(bool always_fences);
  Result<void> fail_over(bool always_fences);
  Result<void> set_term(uint64_t term);
  Result<void> begin_resync();
  Result<void> begin_rebuild();
  // Takes the next step from being a replaced primary towards being the replica.
  Result<void> give_way();
  Result<void> rebuild(const PeerStatus& primary, const std::stop_token& stop);
  Result<void> back_up_all();
  Result<void> backfill(const std::stop_token& stop);
  Result<void> finish_demotion();
  Result<void> leave_own_epochs();
  void watch(const std::stop_token& stop);

  Context& context_;
  Warehouses& warehouses_;
  ReplicaPoller& poller_;
  PeerSites& sites_;
  ServerConfig& config_;

  // Held while an operation is checked and started, and taken before `mutex_`.
  std::mutex start_mutex_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_loaded_ = false;
  bool role_changed_ = false;
  // The role was turned on by hand, and what a rebuild would do first is still to be done.
  bool was_demoted_ = false;
  // Until then no link has found out whether its peer is online.
  std::atomic<bool> is_watching_ = false;
  // The peer is a primary in a later term.
  std::atomic<bool> is_replaced_ = false;
  // Only for give_way().
  bool has_asked_for_resync_ = false;
  // These say that a command's work has been begun without it, so that the command succeeds.
  std::atomic<bool> has_taken_over_ = false;
  std::atomic<bool> has_given_way_ = false;
  std::map<std::string, Role> peer_roles_;

  Job failover_{context_, "failover"};
  Job rebuild_{context_, "rebuild"};
  Job backfill_{context_, "backfill"};
  std::jthread watcher_;
};

}  // namespace xlfs::catalog
