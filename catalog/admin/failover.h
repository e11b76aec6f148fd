#pragma once

#include <condition_variable>

#include "catalog/admin/job.h"
#include "catalog/admin/peer_sites.h"
#include "catalog/warehouse/replica_poller.h"

namespace xlfs::catalog {

// The site's role in tables replication, and the operations that change it. Thread-safe.
//
// A failover takes a replica through kPromoting to kPrimary. An old primary goes through kResyncing
// and kRebuilding to kReplica, by command or, if its peer has replaced it, by itself. That phase is
// saved, so it survives a restart, and its steps can be repeated. A start_ function checks that its
// work is allowed, runs it as a Job, and returns at once. A failover never overlaps a rebuild.
class Failover {
 public:
  // The references must outlive this object.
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
  // Does the work of Tables::take_over(), and waits for the failover to end.
  Result<void> take_over();
  Result<void> open_resync();
  Result<void> start_rebuild();
  Result<void> start_reset();
  Result<void> start_backfill();
  Result<void> cancel_backfill();

  JobStatus failover_status() const { return failover_.status(); }
  // The status of the last rebuild or reset.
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
  // Takes a replaced primary one step towards being the replica.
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
  // replica_catalog was turned on by hand, and finish_demotion() has yet to run.
  bool was_demoted_ = false;
  // Until the watcher starts, no link has found out whether its peer is online.
  std::atomic<bool> is_watching_ = false;
  // The peer is a primary with a higher Context::term.
  std::atomic<bool> is_replaced_ = false;
  // Only give_way() uses this.
  bool has_asked_for_resync_ = false;
  // The site began a failover, or a resync, by itself. The operator's command for it then succeeds.
  std::atomic<bool> has_taken_over_ = false;
  std::atomic<bool> has_given_way_ = false;
  std::map<std::string, Role> peer_roles_;

  Job failover_{context_, "failover"};
  Job rebuild_{context_, "rebuild"};
  Job backfill_{context_, "backfill"};
  std::jthread watcher_;
};

}  // namespace xlfs::catalog
