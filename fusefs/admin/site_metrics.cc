#include "fusefs/admin/site_metrics.h"

#include <unistd.h>

#include <array>

#include "fusefs/admin/scrub_report.h"
#include "fusefs/admin/status_report.h"
#include "peersync/bucket/features.h"
#include "peersync/http/syntax.h"
#include "peersync/metrics/collectors.h"
#include "peersync/metrics/routes.h"
#include "peersync/state/role.h"

namespace xlfs {
namespace {

using metrics::own;
using metrics::Scrape;

// Where the site listens, with the host's name in place of a wildcard.
std::string server_label(const SiteParts& parts) {
  auto address = http::HostAndPort::parse(parts.config.listen).value_or(http::HostAndPort());
  if (address.host.empty() || address.host == "0.0.0.0" || address.host == "::") {
    std::array<char, 256> name{};
    if (gethostname(name.data(), name.size() - 1) == 0) address.host = name.data();
  }
  address.port = parts.service.port();
  return address.str();
}

void add_safeguard_metrics(Scrape& scrape, const SiteParts& parts, Timestamp now) {
  Safeguards& safeguards = parts.safeguards;
  const auto whole = whole_snapshots(parts.store.snapshots());
  scrape.gauge(own("snapshots"), "Snapshots that are whole on this site.", whole.size());
  if (!whole.empty())
    scrape.gauge(own("snapshot_age_seconds"), "Age of the newest snapshot.",
                 now - whole.back()->taken_at);
  scrape.gauge(own("snapshot_overdue"), "1 while the schedule has missed a snapshot.",
               safeguards.is_snapshot_overdue());
  scrape.gauge(own("burst"), "1 after a burst of rewrites and deletions, until it is dismissed.",
               safeguards.bursts().burst().has_value());
  for (const BackupStatus& backup : safeguards.backups().statuses()) {
    const metrics::Labels labels = {{"backup", backup.name}};
    if (const auto& last = backup.state.progress.snapshot)
      scrape.gauge(own("backup_age_seconds"), "Age of the last snapshot in the backup.",
                   now - last->taken_at, labels);
    scrape.gauge(own("backup_overdue"), "1 while the backup is overdue.",
                 safeguards.is_overdue(backup), labels);
  }
}

void add_heal_metrics(Scrape& scrape, const HealCounts& counts, const char* by) {
  const metrics::Labels labels = {{"by", by}};
  scrape.counter(own("heal_checked_keys_total"), "Keys checked for damage.", counts.keys_checked,
                 labels);
  scrape.counter(own("heal_healed_keys_total"), "Keys repaired.", counts.keys_healed, labels);
  scrape.counter(own("heal_written_bytes_total"), "Bytes written in repairs.", counts.bytes_healed,
                 labels);
  scrape.counter(own("heal_fetched_versions_total"), "Versions fetched from a peer or a backup.",
                 counts.versions_fetched, labels);
  scrape.gauge(own("heal_lost_versions"), "Versions that the last pass could not rebuild.",
               counts.versions_lost, labels);
}

void add_scrub_metrics(Scrape& scrape, const ScrubStatus& scrub, Timestamp now) {
  add_heal_metrics(scrape, scrub.totals, "scrub");
  scrape.counter(own("scrub_read_bytes_total"), "Bytes that the scrub has verified.",
                 scrub.totals.bytes_checked);
  scrape.gauge(own("scrub_overdue"), "1 while the scrub is overdue.", scrub.is_overdue);
  if (!scrub.last) return;
  scrape.gauge(own("scrub_age_seconds"), "Time since the last whole scrub ended.",
               now - scrub.last->ended_at);
  scrape.gauge(own("scrub_healed_keys"), "Keys that the last whole scrub mended.",
               scrub.last->counts.keys_healed);
}

void add_table_metrics(Scrape& scrape, const TablesStatus& tables, Timestamp now) {
  scrape.gauge(own("tables_info"), "Always 1.", 1, {{"role", std::string(tables.role)}});
  for (const WarehouseLag& lag : tables.warehouses) {
    const metrics::Labels labels = {{"warehouse", lag.name}};
    scrape.gauge(own("tables_behind"), "Tables and views whose newest commit is not shown yet.",
                 lag.tables_behind, labels);
    scrape.gauge(own("tables_versions_behind"), "Commits that have arrived and are not shown yet.",
                 lag.versions_behind, labels);
    scrape.gauge(own("tables_missing_files"), "Files that those commits wait for.",
                 lag.missing_files, labels);
    scrape.gauge(own("tables_lag_seconds"), "How long the oldest of those commits has waited.",
                 now - lag.waiting_since.value_or(now), labels);
  }
}

void collect_metrics(Scrape& scrape, const SiteParts& parts) {
  Service& service = parts.service;
  const Timestamp now = parts.clock.now();
  const SiteEvents::Entries events = parts.events.entries();
  Result<std::vector<BucketInfo>> listed = parts.store.buckets();
  const std::vector<BucketInfo> buckets = listed ? listed.take() : std::vector<BucketInfo>();

  scrape.gauge(own("site_info"), "Always 1.", 1,
               {{"deployment_id", parts.store.deployment_id().str()},
                {"name", own_name(parts)},
                {"version", XLFS_VERSION}});
  scrape.gauge(own("site_active"), "1 if the site takes writes from clients, 0 if it is passive.",
               service.role().role() == Role::kActive);
  scrape.gauge(own("conflicts"), "Keys with a conflict to settle.", service.conflicts().count());
  add_mount_metrics(scrape, parts.volume.status(), parts.mount.latencies(), parts.keeper,
                    parts.activity, now);
  const Unfolded unfolded = parts.store.status().unfolded;
  scrape.gauge(own("unfolded_files"), "Files whose current version is stored as a patch.",
               unfolded.files);
  scrape.gauge(own("unfolded_bytes"), "The size of those patches.", unfolded.bytes);
  add_safeguard_metrics(scrape, parts, now);
  metrics::add_replication(scrape, service.replicator(), buckets, now);
  metrics::add_drives(scrape, parts.store);
  for (const DriveStatus& drive : parts.store.status().drives) {
    scrape.gauge(own("drive_faulty"), "1 for a week after a bad checksum or an I/O error.",
                 is_faulty(drive, now), {{"drive", drive.path}});
  }
  if (listed) metrics::add_usage(scrape, buckets, parts.store.usage().usage());
  metrics::add_scanner(scrape, parts.scanner.status());
  add_heal_metrics(scrape, parts.healer.counts(), "scanner");
  add_heal_metrics(scrape, events.healed, "command");
  add_scrub_metrics(scrape, parts.scrubber.status(), now);
  add_table_metrics(scrape, parts.tables.status(), now);
  metrics::add_requests(scrape, service.gateway().s3_requests());
  metrics::add_webhooks(scrape, service.buckets().webhooks());
  metrics::add_process(scrape, events.started_at, now);
}

}  // namespace

void add_mount_metrics(Scrape& scrape, const VolumeStatus& volume, const FuseLatencies& latencies,
                       const KeeperRecord& keeper, Activity& activity, Timestamp now) {
  scrape.counter(own("restarts_total"), "Restarts that kept the mount.", keeper.restarts);
  scrape.counter(own("crashes_total"), "Serving processes that crashed or hung, and were replaced.",
                 keeper.crashes);
  if (const AuditLog* const log = activity.audit_log())
    scrape.counter(own("audit_dropped_total"), "Lines that the audit log lacks.", log->dropped());
  scrape.gauge(own("journal_bytes"), "What a restart would replay.", volume.journal_bytes);
  scrape.gauge(own("journal_limit_bytes"), "The journal's size at which writers wait.",
               volume.journal_limit_bytes);
  scrape.gauge(own("unsettled_files"), "Files with changes that only the journal has.",
               volume.unsettled_files);
  scrape.gauge(own("unsettled_bytes"), "Their bytes in memory.", volume.unsettled_bytes);
  scrape.gauge(own("unsettled_age_seconds"), "Age of the oldest change that only the journal has.",
               now - volume.oldest_unsettled.value_or(now));
  scrape.gauge(own("settle_failing"), "1 while changes cannot be stored as versions.",
               !volume.settle_error.empty());
  for (const auto& [operation, counts] : latencies) {
    if (counts.count() == 0) continue;
    scrape.histogram(own("fuse_request_seconds"), "Time to serve a request of the kernel.", counts,
                     10us, 30s, {{"operation", std::string(operation)}});
  }
}

Result<void> serve_metrics(const SiteParts& parts) {
  return metrics::add_routes(parts.service.gateway(), parts.service.config(), parts.clock,
                             server_label(parts),
                             [parts](Scrape& scrape) { collect_metrics(scrape, parts); });
}

}  // namespace xlfs
