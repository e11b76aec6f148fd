// The collectors for the drives and what they hold.

#include <algorithm>

#include "peersync/metrics/collectors.h"

namespace xlfs::metrics {
namespace {

using DriveState = DriveStatus::State;

void add_drive(Scrape& scrape, const DriveStatus& drive, const SetStatus& set) {
  scrape.gauge(own("drive_online"), "1 if the drive is online and up to date.",
               drive.state == DriveState::kOnline, {{"drive", drive.path}});
  Labels labels = {{"drive", drive.path}};
  scrape.counter(own("drive_io_errors_total"), "Calls that the disk has failed, or not answered.",
                 drive.io_errors, labels);
  scrape.counter(own("drive_bad_checksums_total"), "Files on the disk that were found damaged.",
                 drive.bad_checksums, labels);
  scrape.gauge(own("drive_slow"), "1 while reads go round the drive because it is slow.",
               drive.is_slow, labels);
  scrape.gauge(own("drive_rebuilt_ratio"), "How much of the drive has been rebuilt, from 0 to 1.",
               drive.heal.fraction_done.value_or(drive.state == DriveState::kOnline ? 1 : 0),
               labels);
  if (scrape.is_v3()) {
    labels.insert(labels.end(), {{"drive_index", concat(drive.position)},
                                 {"pool_index", concat(set.pool_index)},
                                 {"set_index", concat(set.index)}});
  }
  scrape.gauge({kNoPage, "", "/system/drive/health"}, "0 offline, 1 online, 2 healing.",
               drive.state == DriveState::kHealing ? 2 : int{drive.state == DriveState::kOnline},
               labels);
  if (drive.total_bytes == 0) return;
  constexpr unsigned kPages = kNode | kResource;
  scrape.gauge({kPages, "minio_node_drive_total_bytes", "/system/drive/total_bytes"},
               "Size of the drive's file system.", drive.total_bytes, labels);
  scrape.gauge({kPages, "minio_node_drive_used_bytes", "/system/drive/used_bytes"},
               "Space in use on the drive's file system.", drive.total_bytes - drive.free_bytes,
               labels);
  scrape.gauge({kNode, "minio_node_drive_free_bytes", "/system/drive/free_bytes"},
               "Free space on the drive's file system.", drive.free_bytes, labels);
}

void add_health(Scrape& scrape, const StoreStatus& status) {
  const auto total = std::ssize(status.drives);
  const auto online = std::ranges::count(status.drives, DriveState::kOnline, &DriveStatus::state);
  const auto healing = std::ranges::count(status.drives, DriveState::kHealing, &DriveStatus::state);

  const auto drives = [&scrape](std::string_view state, std::string_view help, auto value) {
    scrape.gauge({kCluster, concat("minio_cluster_drive_", state, "total"),
                  concat("/cluster/health/drives_", state, "count")},
                 help, value);
    scrape.gauge({kNode, concat("minio_node_drive_", state, "total"),
                  concat("/system/drive/", state, "count")},
                 help, value);
  };
  drives("", "Drives of the site.", total);
  drives("online_", "Drives that are online or healing.", online + healing);
  drives("offline_", "Drives that are offline or unformatted.", total - online - healing);
  scrape.gauge(
      {kCluster | kNode, "minio_cluster_nodes_online_total", "/cluster/health/nodes_online_count"},
      "Hosts that are online. A site has one.", 1);
  scrape.gauge({kCluster | kNode, "minio_cluster_nodes_offline_total",
                "/cluster/health/nodes_offline_count"},
               "Hosts that are offline. A site has no other.", 0);
  scrape.gauge({kCluster, "minio_cluster_health_status", "/cluster/erasure-set/overall_health"},
               "1 if enough drives are online to write.", status.writable);
  scrape.gauge(
      {kCluster, "minio_cluster_write_quorum", "/cluster/erasure-set/overall_write_quorum"},
      "Drives that a write needs.", status.write_quorum);
  scrape.gauge(
      {kNode, "minio_node_storage_class_standard_parity", "/cluster/config/standard_parity"},
      "Parity shards of new versions.", status.parity);
}

void add_set(Scrape& scrape, const StoreStatus& status, size_t index) {
  const SetStatus& set = status.sets[index];
  const Labels labels = {{scrape.is_v3() ? "pool_id" : "pool", concat(set.pool_index)},
                         {scrape.is_v3() ? "set_id" : "set", concat(set.index)}};
  const auto of_set = [&](std::string_view v2, std::string_view v3, std::string_view help,
                          auto value) {
    scrape.gauge({kCluster, concat("minio_cluster_health_erasure_set_", v2),
                  concat("/cluster/erasure-set/", v3)},
                 help, value, labels);
  };
  of_set("online_drives", "online_drives_count", "Drives that are online and up to date.",
         status.count_drives(index, DriveState::kOnline));
  of_set("healing_drives", "healing_drives_count", "Drives that are catching up.",
         status.count_drives(index, DriveState::kHealing));
  of_set("read_quorum", "read_quorum", "Drives that a read needs.", set.read_quorum);
  of_set("write_quorum", "write_quorum", "Drives that a write needs.", set.write_quorum);
  of_set("status", "health", "1 if enough drives are online to write.", status.writable);
}

void add_pool(Scrape& scrape, const PoolStatus& pool) {
  if (pool.state == PoolState::kJoining || pool.state == PoolState::kDrained) return;
  const Labels labels = {{"pool", concat(pool.number)}};
  scrape.gauge(own("pool_total_bytes"), "The pool's space after parity.", pool.capacity.total_bytes,
               labels);
  scrape.gauge(own("pool_free_bytes"), "The pool's free space after parity.",
               pool.capacity.free_bytes, labels);
  scrape.gauge(own("pool_draining"), "1 while the pool is being drained.",
               pool.state != PoolState::kActive, labels);
  scrape.counter(own("pool_moved_bytes_total"), "Data that a drain has moved off the pool.",
                 pool.drain.bytes_moved, labels);
}

// `start` has the beginnings of the names. Version 3 calls the count of objects `v3_objects`.
void add_usage_counts(Scrape& scrape, const Name& start, std::string_view v3_objects,
                      const BucketUsage& usage, const Labels& labels) {
  const auto add = [&](std::string_view v2, std::string_view v3, std::string_view help,
                       uint64_t value) {
    scrape.gauge({start.pages, concat(start.v2, v2), concat(start.v3, v3)}, help, value, labels);
  };
  add("object_total", v3_objects, "Number of objects.", usage.objects);
  add("version_total", "versions_count", "Number of versions.", usage.versions);
  add("deletemarker_total", "delete_markers_count", "Number of delete markers.",
      usage.delete_markers);
  add("total_bytes", "total_bytes", "Size of all versions.", usage.total_bytes);
}

void add_bucket_usage(Scrape& scrape, const std::string& name, const BucketUsage& usage) {
  const Labels labels = {{"bucket", name}};
  add_usage_counts(scrape, {kBucket, "minio_bucket_usage_", "/cluster/usage/buckets/"},
                   "objects_count", usage, labels);
  scrape.gauge(own("bucket_noncurrent_bytes"), "Size of old versions.", usage.noncurrent_bytes(),
               labels);
}

}  // namespace

void add_drives(Scrape& scrape, LocalStore& store) {
  const StoreStatus status = store.status();
  add_health(scrape, status);
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  for (const DriveStatus& drive : status.drives) {
    add_drive(scrape, drive, status.sets[drive.set]);
    total_bytes += drive.total_bytes;
    free_bytes += drive.free_bytes;
  }
  for (size_t set = 0; set < status.sets.size(); ++set) add_set(scrape, status, set);
  for (const PoolStatus& pool : status.pools) add_pool(scrape, pool);
  const auto add = [&scrape](std::string_view name, std::string_view help, uint64_t value) {
    scrape.gauge({kCluster, concat("minio_cluster_capacity_", name),
                  concat("/cluster/health/capacity_", name)},
                 help, value);
  };
  add("raw_total_bytes", "Size of the drives' file systems.", total_bytes);
  add("raw_free_bytes", "Free space on the drives' file systems.", free_bytes);
  if (const Result<Capacity> usable = store.capacity()) {
    add("usable_total_bytes", "Space after parity.", usable->total_bytes);
    add("usable_free_bytes", "Free space after parity.", usable->free_bytes);
  }
}

void add_usage(Scrape& scrape, std::span<const BucketInfo> buckets,
               const std::optional<Usage>& usage) {
  scrape.gauge({kCluster, "minio_cluster_bucket_total", "/cluster/usage/objects/buckets_count"},
               "Buckets.", buckets.size());
  if (!usage) return;
  for (const BucketInfo& bucket : buckets) {
    const auto counted = usage->buckets.find(bucket.name);
    add_bucket_usage(scrape, bucket.name,
                     counted == usage->buckets.end() ? BucketUsage() : counted->second);
  }
  add_usage_counts(scrape, {kCluster, "minio_cluster_usage_", "/cluster/usage/objects/"}, "count",
                   usage->total(), {});
  constexpr std::string_view kAge = "Always 0, since each commit updates the usage.";
  scrape.gauge({kCluster, "minio_usage_last_activity_nano_seconds"}, kAge, 0);
  scrape.gauge({kNoPage, "", "/cluster/usage/objects/since_last_update_seconds"}, kAge, 0);
}

void add_scanner(Scrape& scrape, const ScannerStatus& scanner) {
  scrape.counter({kCluster, "minio_node_scanner_objects_scanned", "/scanner/objects_scanned"},
                 "Keys that the scanner has visited.", scanner.total_keys);
  scrape.counter({kCluster, "minio_node_scanner_versions_scanned", "/scanner/versions_scanned"},
                 "Versions that the scanner has visited.", scanner.total_versions);
  scrape.counter(own("scanner_cycles_total"), "Scans that have ended.", scanner.cycles_completed);
  if (const auto& cycle = scanner.last_whole_cycle) {
    scrape.gauge(own("scanner_cycle_seconds"), "How long the last whole scan took.",
                 cycle->duration);
    scrape.gauge(own("scanner_cycle_keys"), "Keys in the last whole scan.", cycle->keys);
  }
}

}  // namespace xlfs::metrics
