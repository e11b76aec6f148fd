#include "fusefs/admin/dr_report.h"

#include <algorithm>

#include "engine/base/time_format.h"
#include "fusefs/admin/backup_routes.h"
#include "fusefs/admin/pool_report.h"
#include "fusefs/admin/scrub_report.h"
#include "fusefs/admin/snapshot_routes.h"
#include "fusefs/admin/status_report.h"
#include "peersync/failover/conflicts.h"
#include "peersync/replication/stats/drain_estimate.h"
#include "peersync/state/role.h"

namespace xlfs {
namespace {

using FractionalSeconds = std::chrono::duration<double>;

// A shorter catch-up times the reconnection rather than the link.
constexpr auto kShortestTellingCatchUp = 1s;

Json load_fields(const Load& load) {
  return {{"changes", load.changes}, {"bytes", load.bytes}};
}

// Both rates are per second.
struct WriteRates {
  Load mean;
  Load busiest;
};

WriteRates rates_of(const WriteVolume& written, FractionalSeconds uptime) {
  return {Load::of(written.total).times(1 / uptime.count()),
          Load::of(written.busiest_minute).times(1 / std::min(uptime.count(), 60.0))};
}

Json role_of_peer(const PeerStatus& peer) {
  if (!peer.online || !peer.is_xlfs) return {};
  return peer.is_passive ? "passive" : "active";
}

// No cut holds a change before the change has arrived, so the longest lag counts too.
Json worst_rpo_of(const PeerStatus& peer) {
  if (!peer.rpo) return {};
  return seconds_of(std::max(peer.worst_rpo, peer.lag.quantile(1)));
}

Json steady_state_of(const PeerStatus& peer, const WriteRates& rates) {
  const LatencyCounts& lag = peer.steady_lag;
  const auto p99 = lag.quantile(0.99);
  if (!p99) return {};
  const double p99_s = FractionalSeconds(*p99).count();
  return {{"samples", lag.count()},
          {"p50_lag_seconds", seconds_of(lag.quantile(0.5))},
          {"p99_lag_seconds", p99_s},
          {"max_lag_seconds", seconds_of(lag.longest)},
          {"at_risk", load_fields(rates.mean.times(p99_s))},
          {"at_risk_when_busiest", load_fields(rates.busiest.times(p99_s))}};
}

Json drain_of(const PeerStatus& peer, const WriteRates& rates) {
  const bool has_drained =
      peer.catch_up && peer.catch_up->throughput.time >= kShortestTellingCatchUp;
  const Throughput& measured = has_drained ? peer.catch_up->throughput : peer.sending;
  if (measured.delivered.count == 0) return {};
  const DrainEstimate estimate(measured, peer.bandwidth_bytes_per_s, rates.mean);
  const Load owed = Load::of({peer.owed_count, peer.owed_bytes});
  return {
      {"basis", has_drained ? "catch-up" : "sending"},
      {"ended", has_drained ? Json(format_rfc3339(peer.catch_up->ended_at)) : Json()},
      {"changes", measured.delivered.count},
      {"bytes", measured.delivered.size_bytes},
      {"seconds", seconds_of(measured.time)},
      {"utilization", or_null(estimate.utilization())},
      {"backlog_now_seconds", peer.walking ? Json() : or_null(estimate.seconds_for(owed))},
      {"hour_of_outage_seconds",
       rates.mean.changes > 0 ? or_null(estimate.seconds_for(rates.mean.times(3600))) : Json()}};
}

Json peer_fields(const PeerStatus& peer, const WriteRates& rates) {
  const bool has_answered = peer.last_online.has_value();
  return {{"name", peer.name},
          {"url", peer.url},
          {"software", peer.is_xlfs   ? Json("xlfs")
                       : has_answered ? Json("MinIO")
                                      : Json()},
          {"mode", name_of(peer.mode)},
          {"bandwidth_bytes_per_s", unless_zero(peer.bandwidth_bytes_per_s)},
          {"online", peer.online},
          {"role", role_of_peer(peer)},
          {"measured_since", format_rfc3339(peer.measured_since)},
          {"round_trip_seconds", has_answered ? seconds_of(peer.latency.average) : Json()},
          {"skew_seconds", seconds_of(peer.skew)},
          {"now",
           {{"rpo_seconds", seconds_of(peer.rpo)},
            {"watermark", or_null(peer.watermark)},
            {"owed_count", peer.owed_count},
            {"owed_bytes", peer.owed_bytes},
            {"walking", peer.walking}}},
          {"worst_rpo_seconds", worst_rpo_of(peer)},
          {"steady_state", steady_state_of(peer, rates)},
          {"degraded",
           {{"outages", peer.outages},
            {"downtime_seconds", seconds_of(peer.downtime)},
            {"longest_outage_seconds", seconds_of(peer.longest_outage)},
            {"max_lag_seconds", seconds_of(peer.lag.quantile(1))}}},
          {"drain", drain_of(peer, rates)},
          {"failed",
           {{"keys", peer.failed_count},
            {"oldest", or_null(peer.oldest_failed)},
            {"tries", peer.failed_total.count}}}};
}

// Puts the figures of all months in the place of those since the daemon's start.
PeerStatus with_all_months(PeerStatus peer, const PeerStatus& sums) {
  const auto counted = [](auto& status) {
    return std::tie(status.measured_since, status.worst_rpo, status.failed_total, status.outages,
                    status.downtime, status.longest_outage, status.lag, status.steady_lag,
                    status.sending, status.catch_up);
  };
  counted(peer) = counted(sums);
  return peer;
}

Json rpo_history_of(const Measurements::Link& link) {
  Json hours = Json::array();
  for (const auto& [hour, rpo] : link.hourly_rpo)
    hours.push_back({{"hour", format_rfc3339(hour)}, {"worst_rpo_seconds", seconds_of(rpo)}});
  return hours;
}

// The changes that only this site has are at most those that the least delayed peer lacks.
Json single_copy_of(std::span<const PeerStatus> peers, const VolumeStatus& volume) {
  const PeerStatus* nearest = nullptr;
  for (const PeerStatus& peer : peers) {
    if (peer.rpo && !peer.walking && (nearest == nullptr || peer.rpo < nearest->rpo))
      nearest = &peer;
  }
  if (nearest == nullptr) return {};
  return {{"peer", nearest->name},
          {"seconds", seconds_of(nearest->rpo)},
          {"changes", nearest->owed_count},
          {"bytes", nearest->owed_bytes},
          {"unsettled_files", volume.unsettled_files}};
}

Json scan_of(const ScannerStatus& scanner, std::optional<std::chrono::milliseconds> target_rpo) {
  const std::optional<ScanCycle>& cycle = scanner.last_whole_cycle;
  if (!cycle) return {};
  std::vector<std::chrono::milliseconds> objectives = {15min, 1h, 24h};
  if (target_rpo) objectives = {*target_rpo};
  Json limits = Json::array();
  for (const std::chrono::milliseconds rpo : objectives) {
    const double scans =
        std::max(FractionalSeconds(rpo - scanner.pause), FractionalSeconds()) / cycle->duration;
    const auto keys =
        static_cast<uint64_t>(std::min(scans * static_cast<double>(cycle->keys), 1e18));
    limits.push_back(
        {{"rpo_seconds", seconds_of(rpo)}, {"keys", cycle->keys > 0 ? Json(keys) : Json()}});
  }
  return {{"keys", cycle->keys},
          {"seconds", seconds_of(cycle->duration)},
          {"ended", format_rfc3339(cycle->ended_at)},
          {"pause_seconds", seconds_of(scanner.pause)},
          {"keys_within", std::move(limits)}};
}

Json faults_of(const StoreStatus& store) {
  Json drives = Json::array();
  for (const DriveStatus& drive : store.drives) {
    if (!drive.last_fault_at) continue;
    drives.push_back({{"path", drive.path},
                      {"io_errors", drive.io_errors},
                      {"bad_checksums", drive.bad_checksums},
                      {"last_fault", or_null(drive.last_fault_at)}});
  }
  return drives;
}

Result<Json> scope_of(const SiteParts& parts, bool has_peers) {
  Json buckets = Json::array();
  for (const BucketInfo& bucket : XLFS_TRY(parts.store.buckets())) {
    if (bucket.is_removed) continue;
    buckets.push_back({{"name", bucket.name},
                       {"sent", has_peers && parts.service.replicator().sends(bucket.name)},
                       {"old_versions_expire", old_versions_expire(parts, bucket.name)}});
  }
  Json counted;
  if (const std::optional<Usage> usage = parts.store.usage().usage()) {
    const BucketUsage total = usage->total();
    counted = {{"counted_at", format_rfc3339(usage->counted_at)},
               {"objects", total.objects},
               {"current_bytes", total.current_bytes},
               {"noncurrent_bytes", total.noncurrent_bytes()}};
  }
  return Json{{"buckets", std::move(buckets)}, {"usage", std::move(counted)}};
}

}  // namespace

Result<Json> dr_report(const SiteParts& parts,
                       std::optional<std::chrono::milliseconds> target_rpo) {
  Replicator& replicator = parts.service.replicator();
  // These are read in the order in which a change travels, so that none slips between two reads.
  const VolumeStatus volume = parts.volume.status();
  const std::vector<PeerStatus> peers = replicator.statuses();
  const Timestamp now = parts.clock.now();
  XLFS_TRY(parts.safeguards.sample());
  const Measurements::Figures kept = XLFS_TRY(parts.safeguards.measurements().total());
  const WriteVolume& written = kept.written;
  const WriteRates rates = rates_of(written, kept.observed);
  const SiteEvents::Entries events = parts.events.entries();
  const StoreStatus store = parts.store.status();
  const Json scope = XLFS_TRY(scope_of(parts, !peers.empty()));

  Json links = Json::array();
  for (const PeerStatus& peer : peers) {
    const auto link = kept.links.find(peer.deployment_id);
    // The peer has been removed just now.
    if (link == kept.links.end()) continue;
    links.emplace_back(peer_fields(with_all_months(peer, link->second.sums),
                                   rates))["rpo_history"] = rpo_history_of(link->second);
  }
  const Json promotion = kept.promotions.empty() ? Json::object() : kept.promotions.back();
  return Json{{"time", format_rfc3339(now)},
              {"version", XLFS_VERSION},
              {"started", format_rfc3339(events.started_at)},
              {"uptime_seconds", seconds_of(parts.events.uptime())},
              {"measured_since", or_null(kept.since)},
              {"measured_seconds", seconds_of(kept.observed)},
              {"target_rpo_seconds", seconds_of(target_rpo)},
              {"site",
               {{"name", or_null(own_name(parts))},
                {"deployment_id", parts.store.deployment_id().str()},
                {"role", name_of(parts.service.role().role())},
                {"drives", store.drives.size()},
                {"parity", store.parity},
                {"pools", describe_pools(store)},
                {"failure_domains", store.domain_count()},
                {"failure_domains_to_spare", store.domains_to_spare()},
                {"drive_problems", drive_problems(store)}}},
              {"scope", scope},
              {"writes",
               {{"changes", written.total.count},
                {"bytes", written.total.size_bytes},
                {"per_second", load_fields(rates.mean)},
                {"per_second_when_busiest", load_fields(rates.busiest)}}},
              {"peers", std::move(links)},
              {"single_copy", single_copy_of(peers, volume)},
              {"scan", scan_of(parts.scanner.status(), target_rpo)},
              {"scrub", describe_scrub(parts.scrubber.status(), now)},
              {"drive_faults", faults_of(store)},
              {"rto",
               {{"daemon_start_seconds", seconds_of(events.start_took)},
                {"promotion_seconds", promotion.value("seconds", Json())},
                {"promoted", promotion.value("time", Json())},
                {"detection_seconds", nullptr},
                {"dns_failover_seconds", nullptr},
                {"application_restart_seconds", nullptr}}},
              {"drills", kept.drills},
              {"snapshots", snapshot_routes::describe_all(parts)},
              {"backups", backup_routes::describe_all(parts)},
              {"split_brain",
               {{"conflicts", parts.service.conflicts().count()}, {"source_of_truth", nullptr}}}};
}

}  // namespace xlfs
