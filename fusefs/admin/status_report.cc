#include "fusefs/admin/status_report.h"

#include <unistd.h>

#include <algorithm>

#include "engine/base/time_format.h"
#include "fusefs/admin/backup_routes.h"
#include "fusefs/admin/peer_routes.h"
#include "fusefs/admin/pool_report.h"
#include "fusefs/admin/scrub_report.h"
#include "fusefs/admin/usage_routes.h"
#include "fusefs/config/quantities.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/settle/rescue.h"
#include "peersync/admin/administration.h"
#include "peersync/bucket/features.h"
#include "peersync/replication/group_health.h"
#include "peersync/replication/replicator.h"
#include "peersync/state/role.h"

namespace xlfs {
namespace {

constexpr size_t kMostBucketsNamed = 3;

const char* state_name(DriveStatus::State state) {
  switch (state) {
    case DriveStatus::State::kOnline:
      return "online";
    case DriveStatus::State::kOffline:
      return "offline";
    case DriveStatus::State::kHealing:
      return "healing";
    case DriveStatus::State::kUnformatted:
      break;
  }
  return "unformatted";
}

Json describe(const std::optional<ResyncStatus>& resync) {
  if (!resync) return {};
  using State = ResyncStatus::State;
  return {{"id", resync->id.str()},
          {"state", resync->state == State::kOngoing     ? "ongoing"
                    : resync->state == State::kCompleted ? "completed"
                                                         : "cancelled"},
          {"started", format_rfc3339(resync->started_at)},
          {"checked_count", resync->checked.count},
          {"checked_bytes", resync->checked.size_bytes},
          {"failed_count", resync->failed.count}};
}

Json describe(const WebhookStatus& webhook) {
  return {{"name", webhook.name},
          {"queued", webhook.counts.queued},
          {"dropped", webhook.counts.dropped},
          {"sent", webhook.sent},
          {"error", or_null(webhook.error)}};
}

Json describe(const DriveStatus& drive, const SetStatus& set) {
  return {{"path", drive.path},
          {"pool", set.pool},
          {"set", set.index + 1},
          {"state", state_name(drive.state)},
          {"reason", or_null(drive.reason)},
          {"total_bytes", drive.total_bytes},
          {"free_bytes", drive.free_bytes},
          {"failure_domain", unless_zero(drive.failure_domain)},
          {"io_errors", drive.io_errors},
          {"bad_checksums", drive.bad_checksums},
          {"last_fault", or_null(drive.last_fault_at)},
          {"slow", drive.is_slow},
          {"rebuilt_fraction", or_null(drive.heal.fraction_done)},
          {"rebuild_seconds_left", seconds_of(drive.heal.time_left)}};
}

Json describe(const PeerStatus& peer) {
  return {{"name", peer.name},
          {"url", peer.url},
          {"deployment_id", peer.deployment_id.str()},
          {"online", peer.online},
          {"last_online", or_null(peer.last_online)},
          {"caught_up", peer.caught_up},
          {"walking", peer.walking},
          {"owed_count", peer.owed_count},
          {"owed_bytes", peer.owed_bytes},
          {"oldest_owed", or_null(peer.oldest_owed)},
          {"failed_count", peer.failed_count},
          {"parked_count", peer.parked_count},
          {"first_copy", peer.is_first_copy && !peer.caught_up},
          {"error", or_null(peer.last_error)},
          {"sent_count", peer.sent_count},
          {"sent_bytes", peer.sent_bytes},
          {"mode", name_of(peer.mode)},
          {"bandwidth_bytes_per_s", unless_zero(peer.bandwidth_bytes_per_s)},
          {"watermark", or_null(peer.watermark)},
          {"rpo_seconds", seconds_of(peer.rpo)},
          {"skew_seconds", seconds_of(peer.skew)},
          {"resync", describe(peer.resync)}};
}

Json describe(const std::optional<Usage>& usage) {
  if (!usage) return {};
  Json buckets = Json::array();
  for (const auto& [name, bucket] : usage->buckets) {
    buckets.push_back({{"name", name},
                       {"objects", bucket.objects},
                       {"current_bytes", bucket.current_bytes},
                       {"versions", bucket.versions},
                       {"total_bytes", bucket.total_bytes},
                       {"delete_markers", bucket.delete_markers},
                       {"noncurrent_versions", bucket.noncurrent_versions()},
                       {"noncurrent_bytes", bucket.noncurrent_bytes()}});
  }
  return {{"counted_at", format_rfc3339(usage->counted_at)},
          {"noncurrent_bytes", usage->total().noncurrent_bytes()},
          {"buckets", std::move(buckets)}};
}

Json describe(const ScannerStatus& scanner) {
  const std::optional<ScanCycle>& cycle = scanner.last_whole_cycle;
  return {{"scanning", scanner.scanning},
          {"cycles_completed", scanner.cycles_completed},
          {"keys_scanned", scanner.keys_scanned},
          {"last_completed", or_null(scanner.last_completed_at)},
          {"last_cycle_seconds", cycle ? seconds_of(cycle->duration) : Json()}};
}

Json describe(const TablesStatus& tables) {
  uint64_t behind = 0;
  for (const WarehouseLag& lag : tables.warehouses) behind += lag.tables_behind;
  return {{"role", tables.role}, {"warehouses", tables.warehouses.size()}, {"behind", behind}};
}

Json describe_inbound(Replicator& replicator) {
  Json all = Json::array();
  for (const InboundSource& source : replicator.sources()) {
    Json& described = all.emplace_back(peer_routes::describe(source));
    const Result<Tally> announced = replicator.count_inbound(source.id);
    const bool is_known = announced && source.last_heard;
    described["announced_count"] = is_known ? Json(announced->count) : Json();
    described["announced_bytes"] = is_known ? Json(announced->size_bytes) : Json();
  }
  return all;
}

Json describe_snapshots(const SiteParts& parts) {
  const auto whole = whole_snapshots(parts.store.snapshots());
  return {{"count", whole.size()},
          {"newest", whole.empty() ? Json() : Json(whole.back()->name)},
          {"newest_time", whole.empty() ? Json() : Json(format_rfc3339(whole.back()->taken_at))},
          {"overdue", parts.safeguards.is_snapshot_overdue()}};
}

Json describe_burst(BurstWatch& watch) {
  const auto burst = watch.burst();
  const auto good = watch.last_good_snapshot();
  if (!burst) return {};
  return {{"began", format_rfc3339(burst->began)},
          {"files", burst->losses},
          {"last_snapshot_before", good ? Json(good->name) : Json()}};
}

// With a peer or a snapshot every bucket is versioned, so a bucket without expiry only ever grows.
std::vector<std::string> buckets_without_expiry(const SiteParts& parts) {
  std::vector<std::string> names;
  const auto buckets = parts.store.buckets();
  if (!buckets) return names;
  for (const BucketInfo& bucket : *buckets) {
    if (!old_versions_expire(parts, bucket.name) && !bucket.is_removed)
      names.push_back(bucket.name);
  }
  return names;
}

std::string expiry_advice(const std::vector<std::string>& buckets, bool has_peers) {
  std::string names;
  for (size_t i = 0; i < std::min(buckets.size(), kMostBucketsNamed); ++i) {
    names += concat(i == 0 ? "" : ", ", buckets[i]);
  }
  if (buckets.size() > kMostBucketsNamed)
    names += concat(" and ", buckets.size() - kMostBucketsNamed, " more");
  return concat("old versions never expire in the ", has_peers ? "replicated " : "", "bucket",
                buckets.size() == 1 ? " " : "s ", names,
                ", so deleting frees no space; set history= or a non-current expiry rule");
}

void add_space_warnings(std::vector<std::string>& warnings, const Capacity& capacity) {
  // This much free space needs no warning, even if it is under a tenth of a large site.
  constexpr uint64_t kAmpleBytes = 1024 * kGiB;
  if (capacity.free_bytes < std::min(capacity.total_bytes / 10, kAmpleBytes)) {
    warnings.push_back(concat("space is running out: ", format_bytes(capacity.free_bytes), " of ",
                              format_bytes(capacity.total_bytes),
                              " is free; delete files, or purge old versions"));
  }
  if (capacity.free_files < capacity.total_files / 10) {
    warnings.push_back(concat("inodes are running out: there is room for ",
                              format_count(capacity.free_files, "more file"),
                              "; delete files, or purge old versions"));
  }
}

// What needs attention, though every byte is safe.
std::vector<std::string> warnings_of(const SiteParts& parts, const std::vector<PeerStatus>& peers,
                                     size_t conflicts) {
  std::vector<std::string> warnings = parts.service.buckets().warnings();
  for (const PeerStatus& peer : peers) {
    if (!peer.skew || std::chrono::abs(*peer.skew) <= kWorryingSkew) continue;
    const auto skew = std::chrono::round<std::chrono::milliseconds>(std::chrono::abs(*peer.skew));
    warnings.push_back(concat("the clock of peer ", peer.name, " is ", format_duration(skew),
                              peer.skew->count() > 0 ? " ahead" : " behind",
                              ", so the earlier of two concurrent writes may win; check NTP"));
  }
  if (conflicts > 0) {
    warnings.push_back(
        concat(format_count(conflicts, "conflict"), " to settle; see `xlfs conflicts`"));
  }
  for (std::string& line : parts.safeguards.warnings()) warnings.push_back(std::move(line));
  for (std::string& line : usage_routes::warnings(parts)) warnings.push_back(std::move(line));
  for (const std::string& line :
       {parts.keeper.warning(parts.clock.now()), parts.activity.audit_warning()}) {
    if (!line.empty()) warnings.push_back(line);
  }
  for (std::string& line : parts.tables.warnings()) warnings.push_back(std::move(line));
  for (std::string& line : rescued_file_notices(parts.store)) warnings.push_back(std::move(line));
  warnings.insert(warnings.end(), parts.troubles.begin(), parts.troubles.end());
  if (const Result<Capacity> capacity = parts.volume.files().lookups.capacity())
    add_space_warnings(warnings, *capacity);
  return warnings;
}

// Empty unless some drives are on one file system, and so would fail together.
std::string describe_shared_file_systems(const StoreStatus& status) {
  const auto known = std::ranges::count_if(
      status.drives, [](const DriveStatus& drive) { return drive.failure_domain != 0; });
  const int domains = status.domain_count();
  if (domains == known) return {};
  return concat(known, " drives share ", format_count(domains, "file system"),
                ", each of which is one failure domain, and the site survives the loss of ",
                status.domains_to_spare() == 0 ? "none" : concat(status.domains_to_spare()),
                "; give each drive a disk of its own");
}

}  // namespace

std::vector<std::string> drive_problems(const StoreStatus& status) {
  std::vector<std::string> problems = status.problems;
  if (!status.writable) problems.emplace_back("too few drives are online to write");
  for (const DriveStatus& drive : status.drives) {
    if (drive.state == DriveStatus::State::kOnline) continue;
    problems.push_back(concat("drive ", drive.path, " is ", state_name(drive.state),
                              drive.reason.empty() ? "" : ": ", drive.reason));
  }
  return problems;
}

std::string own_name(const SiteParts& parts) {
  const Group group = parts.service.administration().group();
  const SiteEntry* self = group.find(parts.store.deployment_id());
  return self != nullptr ? self->name : "";
}

bool old_versions_expire(const SiteParts& parts, std::string_view bucket) {
  const SiteConfig& config = parts.config;
  return (config.keeps_history() && (config.bucket.empty() || config.bucket == bucket)) ||
         parts.service.buckets().expires_old_versions(bucket);
}

std::string status_report(const SiteParts& parts) {
  // These are read in the order in which a change travels, so that none slips between two reads.
  const VolumeStatus volume = parts.volume.status();
  const std::vector<PeerStatus> peers = parts.service.replicator().statuses();
  const StoreStatus store = parts.store.status();
  const Result<Capacity> capacity = parts.store.capacity();
  const SiteEvents::Entries events = parts.events.entries();
  const uint16_t port = parts.service.port();
  const size_t conflicts = parts.service.conflicts().count();

  std::vector<std::string> problems = drive_problems(store);
  if (const Result<void> room = parts.store.check_room(kMiB, 1); !room && store.writable) {
    problems.push_back(room.error().message);
  }
  if (!volume.settle_error.empty() || volume.parked_files > 0) {
    problems.push_back(concat("changes cannot be stored: ", volume.settle_error,
                              volume.parked_files > 0 ? "; see `xlfs parked`" : ""));
  }
  const ScrubStatus scrub = parts.scrubber.status();
  const uint64_t versions_lost = std::max(
      {events.healed.versions_lost, parts.healer.counts().versions_lost, scrub.versions_lost});
  if (versions_lost > 0) {
    problems.push_back(concat(format_count(versions_lost, "version"),
                              " cannot be read; `xlfs heal --deep` lists them"));
  }
  const GroupHealth group =
      group_health(parts.service.replicator(), peers, port != 0, parts.clock.now());
  problems.insert(problems.end(), group.problems.begin(), group.problems.end());
  const bool is_syncing =
      volume.unsettled_files > 0 || group.is_catching_up ||
      std::ranges::any_of(peers, [](const auto& peer) { return !peer.caught_up; });

  const auto never_expiring = peers.empty() && parts.store.snapshots()->empty()
                                  ? std::vector<std::string>()
                                  : buckets_without_expiry(parts);
  std::vector<std::string> advice;
  if (!never_expiring.empty()) advice.push_back(expiry_advice(never_expiring, !peers.empty()));
  if (std::string shared = describe_shared_file_systems(store); !shared.empty())
    advice.push_back(std::move(shared));
  std::vector<std::string> warnings = warnings_of(parts, peers, conflicts);
  for (const auto& more : {fault_warnings(store, parts.clock.now()), pool_warnings(store),
                           scrub_warnings(scrub, parts.clock.now()), group.warnings})
    warnings.insert(warnings.end(), more.begin(), more.end());
  warnings.insert(warnings.end(), advice.begin(), advice.end());

  Json report = {{"format_version", kJsonFormatVersion},
                 {"state", !problems.empty() ? "degraded"
                           : is_syncing      ? "syncing"
                                             : "ok"},
                 {"problems", problems},
                 {"warnings", warnings},
                 {"advice", advice},
                 {"name", or_null(own_name(parts))},
                 {"role", name_of(parts.service.role().role())},
                 {"time", format_rfc3339(parts.clock.now())},
                 {"started", format_rfc3339(events.started_at)},
                 {"version", XLFS_VERSION},
                 {"pid", getpid()},
                 {"deployment_id", parts.store.deployment_id().str()},
                 {"mountpoint", or_null(parts.config.mountpoint)},
                 {"bucket", or_null(parts.config.bucket)},
                 {"read_only", parts.config.read_only()},
                 {"port", unless_zero(port)},
                 {"parity", store.parity},
                 {"failure_domains", store.domain_count()},
                 {"failure_domains_to_spare", store.domains_to_spare()},
                 {"writable", store.writable},
                 {"total_bytes", capacity ? Json(capacity->total_bytes) : Json()},
                 {"free_bytes", capacity ? Json(capacity->free_bytes) : Json()},
                 {"drives", Json::array()},
                 {"pools", describe_pools(store)},
                 {"unsettled", unsettled_fields(volume)},
                 {"unfolded", {{"files", store.unfolded.files}, {"bytes", store.unfolded.bytes}}},
                 {"parked_files", volume.parked_files},
                 {"rewinding", parts.service.replicator().standing().is_rewinding},
                 {"journal_bytes", volume.journal_bytes},
                 {"index_is_whole", store.has_whole_index},
                 {"lock_wait_s", std::chrono::duration<double>(volume.lock_wait).count()},
                 {"peers", Json::array()},
                 {"inbound", describe_inbound(parts.service.replicator())},
                 {"conflicts", conflicts},
                 {"webhooks", Json::array()},
                 {"scanner", describe(parts.scanner.status())},
                 {"scrub", describe_scrub(scrub, parts.clock.now())},
                 {"tables", describe(parts.tables.status())},
                 {"snapshots", describe_snapshots(parts)},
                 {"backups", backup_routes::describe_all(parts)},
                 {"burst", describe_burst(parts.safeguards.bursts())},
                 {"buckets_without_expiry", never_expiring},
                 {"usage", describe(parts.store.usage().usage())},
                 {"keeper", parts.keeper.fields()},
                 {"audit_log", parts.activity.audit_fields()}};
  for (const DriveStatus& drive : store.drives)
    report["drives"].push_back(describe(drive, store.sets[drive.set]));
  for (const PeerStatus& peer : peers) report["peers"].push_back(describe(peer));
  for (const WebhookStatus& webhook : parts.service.buckets().webhooks()) {
    report["webhooks"].push_back(describe(webhook));
  }
  return to_text(report);
}

}  // namespace xlfs
