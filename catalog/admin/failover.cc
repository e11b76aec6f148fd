#include "catalog/admin/failover.h"

#include <algorithm>

#include "catalog/admin/cross_check.h"
#include "catalog/admin/demotion.h"
#include "catalog/warehouse/errors.h"
#include "engine/base/codec.h"

namespace xlfs::catalog {
namespace {

// The role of an old primary between `resync open` and the end of its rebuild.
constexpr std::string_view kPhaseState = "tables-phase";
constexpr std::string_view kTermState = "tables-term";
constexpr uint64_t kStateFormat = 1;
constexpr auto kSurveyInterval = 2s;

bool is_phase(Role role) {
  return role == Role::kResyncing || role == Role::kRebuilding;
}

// Gives 0 if nothing was saved. `deed` says what a later xlfs did, if the format is unknown.
Result<uint64_t> load_number(LocalStore& store, std::string_view name, std::string_view deed) {
  const auto bytes = store.load_state(name);
  if (bytes.is(ErrorCode::kNotFound)) return 0;
  if (!bytes) return bytes.error();
  Decoder in(*bytes);
  const uint64_t format = in.number();
  const uint64_t number = in.number();
  if (format == kStateFormat && in.ok()) return number;
  return Error(ErrorCode::kUnsupported, "a later xlfs ", deed, " here; upgrade this one");
}

Result<void> save_number(LocalStore& store, std::string_view name, uint64_t number) {
  return store.save_state(name, Encoder().number(kStateFormat).number(number).take());
}

Result<void> save_phase(LocalStore& store, Role phase) {
  return save_number(store, kPhaseState, static_cast<uint64_t>(phase));
}

Settings settings_in(const ConfigTargets& targets) {
  return settings_from(targets.at(""));
}

}  // namespace

Result<void> Failover::load() {
  const auto phase = static_cast<Role>(
      XLFS_TRY(load_number(context_.store, kPhaseState, "began a tables resync")));
  context_.role = is_phase(phase) ? phase : Role::kPrimary;
  context_.term = XLFS_TRY(load_number(context_.store, kTermState, "ran a tables failover"));
  XLFS_TRY(config_.add(
      {.name = std::string(kSubsystem),
       .description = "the Iceberg catalog, and keeping a replica of it on this site",
       .keys = setting_keys(),
       .check = [this](const ConfigTargets& next) { return check_settings(settings_in(next)); },
       .apply = [this](const ConfigTargets& now) { apply_settings(settings_in(now)); }}));
  const std::lock_guard lock(mutex_);
  is_loaded_ = true;
  return {};
}

void Failover::start() {
  // Ask before the first commit is taken, in case this site was replaced while it was down.
  if (context_.role == Role::kPrimary) {
    survey_peers();
    if (is_replaced_) std::ignore = give_way();
  }
  is_watching_ = true;
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void Failover::stop() {
  watcher_ = {};
  for (Job* job : {&failover_, &rebuild_, &backfill_}) job->stop();
}

Result<void> Failover::check_settings(const Settings& proposed) const {
  if (!proposed.is_replica || context_.settings().is_replica || sites_.all().empty()) return {};
  const auto primary = sites_.primary();
  if (primary) return {};
  return invalid(kRoleKey, " cannot be turned on: ", primary.error().message);
}

void Failover::apply_settings(const Settings& settings) {
  const bool was_replica = context_.settings().is_replica;
  const bool was_strict = context_.settings().is_strict;
  context_.set_settings(settings);
  const Role before = context_.role;
  if (settings.is_replica && !was_replica) {
    context_.role = Role::kReplica;
    const auto ended =
        is_phase(before) ? save_phase(context_.store, Role::kPrimary) : Result<void>();
    if (!ended)
      context_.logger.error("the end of the resync was not saved: ", ended.error().message);
  } else if (!settings.is_replica && was_replica) {
    context_.role = Role::kPrimary;
  }
  if (context_.is_paused() && context_.role == before && settings.is_strict == was_strict) {
    poller_.postpone_cycle();
  } else {
    poller_.start_cycle_now();
  }
  const std::lock_guard lock(mutex_);
  if (!is_loaded_ || context_.role == before) return;
  was_demoted_ = before == Role::kPrimary;
  role_changed_ = true;
  changed_.notify_all();
}

Result<void> Failover::check_idle() const {
  if (failover_.status().is_running()) return wrong_state("a failover is running");
  if (rebuild_.status().is_running()) return wrong_state("a rebuild of the catalog is running");
  return {};
}

Result<void> Failover::enter_phase(Role phase) {
  XLFS_TRY(save_phase(context_.store, phase));
  context_.role = phase;
  return {};
}

Result<void> Failover::set_term(uint64_t term) {
  XLFS_TRY(save_number(context_.store, kTermState, term));
  context_.term = term;
  return {};
}

Result<void> Failover::start_failover() {
  if (has_taken_over_.exchange(false) && context_.role == Role::kPrimary) return {};
  return begin_failover(false);
}

Result<void> Failover::take_over() {
  if (context_.role == Role::kPrimary) return {};
  if (!failover_.status().is_running()) XLFS_TRY(begin_failover(true));
  const JobStatus outcome = failover_.wait();
  if (outcome.state != JobStatus::State::kCompleted) return Error(ErrorCode::kIo, outcome.error);
  has_taken_over_ = true;
  return {};
}

Result<void> Failover::begin_failover(bool always_fences) {
  const std::lock_guard lock(start_mutex_);
  XLFS_TRY(check_idle());
  const Role before = context_.role;
  if (before == Role::kPrimary) {
    return wrong_state("this site is a primary already; run the failover on the replica");
  }
  return failover_.start([this, before, always_fences](const std::stop_token&) {
    Role expected = before;
    context_.role.compare_exchange_strong(expected, Role::kPromoting);
    auto outcome = fail_over(always_fences);
    expected = Role::kPromoting;
    context_.role.compare_exchange_strong(expected, before);
    return outcome;
  });
}

Result<void> Failover::fail_over(bool always_fences) {
  for (const auto& warehouse : warehouses_.all()) {
    XLFS_TRY(warehouse->follow(&Follower::look_at_everything));
    XLFS_TRY(warehouse->save());
    const ReplicaReport report = warehouse->report();
    for (const Lag& lag : report.lags) {
      context_.logger.warn("the failover leaves behind version ", lag.latest.version, " of ",
                           lag.latest.name.str(), " at ",
                           warehouse->files().uri_of(lag.latest.metadata_key), ": ", lag.reason);
      failover_.update([&](JobStatus& status) {
        status.left_behind.push_back({warehouse->name(), lag});
      });
    }
    if (report.missing_records > 0) {
      failover_.warn(concat(report.missing_records, " records of ", warehouse->name(),
                            " never arrived, though later ones did"));
    }
    if (const auto announced = sites_.count_announced(*warehouse); announced && *announced > 0) {
      failover_.warn(concat(*announced, " commits to ", warehouse->name(), " were announced and ",
                            "never arrived; `xlfs owed --inbound` lists their files"));
    }
    if (!report.fault.empty()) failover_.warn(report.fault);
  }
  // Beside a primary that answers, this may be a drill, so the operator chooses which one stays.
  const std::vector<PeerStatus> peers = sites_.all();
  const auto theirs = peers.empty() ? Result<PeerState>(Error(ErrorCode::kNotFound, ""))
                                    : sites_.state_of(peers[0]);
  if (always_fences || !theirs)
    XLFS_TRY(set_term(std::max(context_.term.load(), theirs ? theirs->term : 0) + 1));
  is_replaced_ = has_given_way_ = false;
  XLFS_TRY(save_phase(context_.store, Role::kPrimary));
  XLFS_TRY(config_.set(kSubsystem, "", {{std::string(kRoleKey), "off"}}));
  // If this ends a resync, the setting was off all along, so setting it did not change the role.
  Role expected = Role::kPromoting;
  context_.role.compare_exchange_strong(expected, Role::kPrimary);
  for (const auto& warehouse : warehouses_.all()) XLFS_TRY(warehouse->prepare());
  return {};
}

Result<void> Failover::open_resync() {
  return has_given_way_ ? Result<void>() : begin_resync();
}

Result<void> Failover::begin_resync() {
  const std::lock_guard lock(start_mutex_);
  XLFS_TRY(check_idle());
  if (context_.role == Role::kReplica) {
    return wrong_state("this site is a replica already; `xlfs tables reset` rebuilds its catalog");
  }
  if (const auto primary = sites_.primary(); !primary) return wrong_state(primary.error().message);
  if (context_.role == Role::kPrimary) XLFS_TRY(enter_phase(Role::kResyncing));
  // Cancel before the resync runs, so that it brings back what the unsent deletes removed.
  for (const auto& warehouse : warehouses_.all()) XLFS_TRY(cancel_backlog(*warehouse));
  return {};
}

Result<void> Failover::start_rebuild() {
  Result<void> begun = begin_rebuild();
  const bool is_under_way = rebuild_.status().is_running() || context_.role == Role::kReplica;
  return has_given_way_ && is_under_way ? Result<void>() : begun;
}

Result<void> Failover::give_way() {
  if (context_.role == Role::kPrimary) {
    XLFS_TRY(begin_resync());
    context_.logger.warn(
        "the peer has become the tables primary, so this site is becoming its replica");
    has_asked_for_resync_ = false;
    has_given_way_ = true;
    return {};
  }
  if (!is_phase(context_.role) || !check_idle()) return {};
  has_given_way_ = true;
  if (!has_asked_for_resync_) {
    for (const auto& warehouse : warehouses_.all()) XLFS_TRY(cancel_backlog(*warehouse));
    XLFS_TRY(sites_.ask_for_resync(XLFS_TRY(sites_.primary())));
    has_asked_for_resync_ = true;
  }
  return begin_rebuild();
}

Result<void> Failover::begin_rebuild() {
  const std::lock_guard lock(start_mutex_);
  XLFS_TRY(check_idle());
  if (!is_phase(context_.role)) {
    return wrong_state("no resync is open here; run `xlfs tables resync open` on the old primary");
  }
  const auto primary = sites_.primary();
  if (!primary) return wrong_state(primary.error().message);
  if (XLFS_TRY(sites_.state_of(*primary)).is_resyncing) {
    return wrong_state(concat("the resync from ", primary->name, " is still running; wait for it"));
  }
  return rebuild_.start(
      [this, peer = *primary](const std::stop_token& stop) { return rebuild(peer, stop); });
}

Result<void> Failover::back_up_all() {
  for (const auto& warehouse : warehouses_.all()) {
    const std::string uri = XLFS_TRY(back_up(*warehouse));
    rebuild_.update([&](JobStatus& status) { status.backups.push_back(uri); });
  }
  return {};
}

Result<void> Failover::rebuild(const PeerStatus& primary, const std::stop_token& stop) {
  const Catalogs target = XLFS_TRY(sites_.catalogs_of(primary));
  for (const auto& warehouse : warehouses_.all()) XLFS_TRY(cancel_backlog(*warehouse));
  if (context_.role == Role::kResyncing) {
    XLFS_TRY(back_up_all());
    XLFS_TRY(enter_phase(Role::kRebuilding));
  }
  for (const auto& warehouse : warehouses_.all()) {
    const auto theirs = target.find(warehouse->name());
    XLFS_TRY(yield_to(*warehouse, theirs == target.end() ? nullptr : &theirs->second));
    if (theirs != target.end()) continue;
    rebuild_.warn(concat(primary.name, " has no warehouse ", warehouse->name(),
                         ", so here it is now an ordinary bucket"));
  }
  for (const auto& warehouse : warehouses_.all())
    XLFS_TRY(warehouse->follow(&Follower::start_over));
  XLFS_TRY(cross_check(warehouses_, sites_, primary, target, rebuild_, stop));
  for (const auto& warehouse : warehouses_.all()) XLFS_TRY(warehouse->save());
  return config_.set(kSubsystem, "", {{std::string(kRoleKey), "on"}});
}

Result<void> Failover::start_reset() {
  const std::lock_guard lock(start_mutex_);
  XLFS_TRY(check_idle());
  if (context_.role != Role::kReplica) return wrong_state("only a replica's catalog can be reset");
  return rebuild_.start([this](const std::stop_token&) -> Result<void> {
    rebuild_.update([](JobStatus& status) { status.attempts = 1; });
    XLFS_TRY(back_up_all());
    for (const auto& warehouse : warehouses_.all()) {
      XLFS_TRY(warehouse->follow(&Follower::start_over));
      XLFS_TRY(warehouse->save());
    }
    return {};
  });
}

Result<void> Failover::start_backfill() {
  if (context_.role != Role::kPrimary) return wrong_state("run the backfill on the primary");
  return backfill_.start([this](const std::stop_token& stop) { return backfill(stop); });
}

Result<void> Failover::cancel_backfill() {
  if (!backfill_.status().is_running()) return wrong_state("no backfill is running");
  backfill_.stop();
  return {};
}

Result<void> Failover::backfill(const std::stop_token& stop) {
  for (const auto& warehouse : warehouses_.all()) {
    if (const auto prepared = warehouse->prepare(); !prepared) {
      backfill_.warn(describe(prepared.error()).message);
      continue;
    }
    for (const Entry& entry : warehouse->pointers().all()) {
      if (stop.stop_requested()) return Error(ErrorCode::kUnavailable, "it was cancelled");
      XLFS_TRY(warehouse->lead([&](Leader& leader) -> Result<void> {
        for (const Entry& restated : XLFS_TRY(leader.restate_if_missing(entry.name))) {
          backfill_.update([&](JobStatus& status) { ++status.restated[restated.kind]; });
        }
        return {};
      }));
    }
    backfill_.update([](JobStatus& status) { ++status.warehouses; });
  }
  return {};
}

// As a primary this site refused what its peer sent, so it asks for all of that again.
Result<void> Failover::finish_demotion() {
  if (context_.role != Role::kReplica) return {};
  for (const PeerStatus& peer : sites_.all()) {
    for (const auto& warehouse : warehouses_.all()) XLFS_TRY(cancel_backlog(*warehouse));
    XLFS_TRY(sites_.ask_for_resync(peer));
  }
  return {};
}

// A site that was promoted and made a replica again, as in a drill, holds an epoch that outranks
// the primary's, and would go on showing it.
Result<void> Failover::leave_own_epochs() {
  std::vector<std::pair<std::shared_ptr<Warehouse>, Epoch>> astray;
  for (const auto& warehouse : warehouses_.all()) {
    const Epoch epoch = warehouse->report().epoch;
    if (epoch.site == context_.store.deployment_id()) astray.emplace_back(warehouse, epoch);
  }
  if (astray.empty()) return {};
  const Catalogs catalogs = XLFS_TRY(sites_.catalogs_of(XLFS_TRY(sites_.primary())));
  const std::lock_guard lock(start_mutex_);
  if (context_.role != Role::kReplica || !check_idle()) return {};
  for (const auto& [warehouse, own] : astray) {
    const auto found = catalogs.find(warehouse->name());
    if (found == catalogs.end()) continue;
    const ReplicaProgress& theirs = found->second;
    if (theirs.warehouse != warehouse->mark().uuid || theirs.epoch.number == 0 ||
        theirs.epoch.number > own.number) {
      continue;
    }
    const std::string backup = XLFS_TRY(back_up(*warehouse));
    XLFS_TRY(yield_to(*warehouse, &theirs));
    XLFS_TRY(warehouse->follow(&Follower::start_over));
    XLFS_TRY(warehouse->save());
    context_.logger.warn(warehouse->name(), " now follows the primary's catalog; what this ",
                         "site showed is saved in ", backup);
  }
  return {};
}

void Failover::survey_peers() {
  std::map<std::string, Role> roles;
  if (!warehouses_.all().empty() || context_.role != Role::kPrimary) {
    for (const PeerStatus& peer : sites_.all()) {
      if (!peer.is_xlfs || (!peer.online && is_watching_)) continue;
      const auto state = sites_.state_of(peer);
      if (!state) continue;
      roles[peer.name] = state->role;
      if (state->role != Role::kPrimary) continue;
      is_replaced_ = state->term > context_.term;
      // After a failure the next survey tries again.
      if (context_.role == Role::kReplica && state->term != context_.term)
        std::ignore = set_term(state->term);
    }
  }
  const std::lock_guard lock(mutex_);
  peer_roles_ = std::move(roles);
}

void Failover::watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, stop, kSurveyInterval, [this] { return role_changed_; });
    role_changed_ = false;
    const bool demoted = std::exchange(was_demoted_, false);
    lock.unlock();
    if (stop.stop_requested()) return;
    if (const auto finished = demoted ? finish_demotion() : Result<void>(); !finished) {
      context_.logger.warn("this new tables replica may lack data (", finished.error().message,
                           "); run `xlfs peer resync` on the primary");
    }
    if (const auto left = context_.role == Role::kReplica ? leave_own_epochs() : Result<void>();
        !left) {
      context_.logger.debug(left.error().message);
    }
    survey_peers();
    if (const auto given = is_replaced_ ? give_way() : Result<void>(); !given)
      context_.logger.debug(given.error().message);
  }
}

std::vector<std::string> Failover::warnings() const {
  std::vector<std::string> lines;
  const Role role = context_.role;
  std::unique_lock lock(mutex_);
  for (const auto& [name, theirs] : peer_roles_) {
    if (role == Role::kPrimary && theirs == Role::kPrimary) {
      lines.push_back(concat("two primaries: this site and ", name, " both take table writes, and ",
                             "no warehouse replicates between them; see xlfs-tables(7)"));
    } else if (role == Role::kReplica && theirs == Role::kReplica) {
      lines.push_back(concat("two replicas: neither this site nor ", name,
                             " takes table writes; run `xlfs tables failover` on one"));
    }
  }
  lock.unlock();
  if (is_phase(role) && is_replaced_) {
    lines.emplace_back(
        "the peer has become the tables primary, and this site is becoming its replica");
  } else if (is_phase(role) && !rebuild_.status().is_running()) {
    lines.emplace_back(role == Role::kResyncing
                           ? "a tables resync is open; finish it with `xlfs tables resync rebuild`"
                           : "the catalog is empty until `xlfs tables resync rebuild` succeeds");
  }
  for (const auto& warehouse : warehouses_.all()) {
    const ReplicaReport report = warehouse->report();
    if (!report.fault.empty()) {
      lines.push_back(concat("the catalog of ", warehouse->name(), " is held up: ", report.fault));
    }
    if (role == Role::kReplica && report.epoch.site == context_.store.deployment_id()) {
      lines.push_back(concat(warehouse->name(), " still shows what this site wrote as a primary"));
    }
    const auto held = std::ranges::count_if(
        report.lags, [](const Lag& lag) { return !lag.finding.fault.empty(); });
    if (held > 0) {
      lines.push_back(concat("bad files hold back ", held, " of the tables and views in ",
                             warehouse->name(), "; see `xlfs tables status`"));
    }
  }
  return lines;
}

}  // namespace xlfs::catalog
