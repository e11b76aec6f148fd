#pragma once

#include "fusefs/admin/site_parts.h"
#include "peersync/metrics/scrape.h"

namespace xlfs {

// Adds the routes for Prometheus to the site's service, which must not have started yet.
Result<void> serve_metrics(const SiteParts& parts);

// The metrics that a site shares with a mount of a URL.
void add_mount_metrics(metrics::Scrape& scrape, const VolumeStatus& volume,
                       const FuseLatencies& latencies, const KeeperRecord& keeper,
                       Activity& activity, Timestamp now);

}  // namespace xlfs
