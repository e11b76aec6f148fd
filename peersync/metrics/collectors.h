#pragma once

#include "engine/scan/scanner.h"
#include "engine/store/local_store.h"
#include "peersync/bucket/webhook_status.h"
#include "peersync/gateway/request_counter.h"
#include "peersync/metrics/scrape.h"
#include "peersync/replication/replicator.h"

// Each collector reports the metrics of one part of a site to a scrape. None reads an object.
namespace xlfs::metrics {

void add_drives(Scrape& scrape, LocalStore& store);
void add_usage(Scrape& scrape, std::span<const BucketInfo> buckets,
               const std::optional<Usage>& usage);
void add_scanner(Scrape& scrape, const ScannerStatus& scanner);

void add_replication(Scrape& scrape, Replicator& replicator, std::span<const BucketInfo> buckets,
                     Timestamp now);

void add_requests(Scrape& scrape, const RequestTotals& requests);
void add_webhooks(Scrape& scrape, std::span<const WebhookStatus> webhooks);
void add_process(Scrape& scrape, Timestamp started_at, Timestamp now);

}  // namespace xlfs::metrics
