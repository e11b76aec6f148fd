// The collector for replication.

#include <algorithm>

#include "engine/meta/replication_marks.h"
#include "peersync/metrics/collectors.h"

namespace xlfs::metrics {
namespace {

double in_ms(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

// "HOST:PORT".
std::string endpoint_of(const PeerStatus& peer) {
  const size_t scheme = peer.url.find("://");
  const std::string rest = peer.url.substr(scheme == std::string::npos ? 0 : scheme + 3);
  return rest.substr(0, rest.find('/'));
}

// At least 1 unless the peer is up to date, since a walk may not have counted anything yet.
uint64_t owed_changes(const PeerStatus& peer) {
  return std::max<uint64_t>(peer.owed_count, peer.caught_up ? 0 : 1);
}

void add_minio_link(Scrape& scrape, const PeerStatus& peer) {
  const Labels labels = {{"endpoint", endpoint_of(peer)}};
  const auto cluster = [](auto... name) {
    return Name{kCluster, concat("minio_cluster_replication_", name...)};
  };
  const auto node = [](auto... name) {
    return Name{kNode, concat("minio_node_replication_", name...)};
  };
  scrape.counter(cluster("sent_count"), "Changes delivered to the peer.", peer.sent_count, labels);
  scrape.counter(cluster("sent_bytes"), "Bytes sent to the peer to carry versions.",
                 peer.sent_bytes, labels);
  for (const auto& [span, failed] : {std::pair("last_minute", peer.failed_last_minute),
                                     {"last_hour", peer.failed_last_hour},
                                     {"total", peer.failed_total}}) {
    scrape.gauge(cluster(span, "_failed_count"), "Tries that failed while the peer was online.",
                 failed.count, labels);
    scrape.counter(cluster(span, "_failed_bytes"), "Size of what those tries were to send.",
                   failed.size_bytes, labels);
  }
  scrape.gauge(node("link_online"), "1 if the peer answers.", peer.online, labels);
  scrape.gauge(node("link_offline_duration_seconds"), "Length of the outage in progress.",
               peer.offline_for, labels);
  scrape.gauge(node("link_downtime_duration_seconds"), "Length of all outages.", peer.downtime,
               labels);
  if (!peer.last_online) return;
  for (const auto& [which, time] : {std::pair("current", peer.latency.current),
                                    {"average", peer.latency.average},
                                    {"max", peer.latency.max}}) {
    scrape.gauge(node(which, "_link_latency_ms"), "Round trip of a heartbeat.", in_ms(time),
                 labels);
  }
}

void add_minio_totals(Scrape& scrape, std::span<const PeerStatus> peers, const Tally& received) {
  scrape.counter({kCluster, "minio_cluster_replication_received_count"},
                 "Changes taken from xlfs peers.", received.count);
  scrape.counter({kCluster, "minio_cluster_replication_received_bytes"},
                 "Size of the versions taken from xlfs peers.", received.size_bytes);
  const auto add = [&](const std::string& v2, const std::string& v3, std::string_view help,
                       auto of_peer) {
    double sum = 0;
    for (const PeerStatus& peer : peers) sum += static_cast<double>(of_peer(peer));
    scrape.gauge({kNode, "minio_node_replication_" + v2, "/replication/" + v3}, help, sum);
  };
  add("last_minute_queued_count", "last_minute_queued_count", "Changes owed now, over all peers.",
      owed_changes);
  add("last_minute_queued_bytes", "last_minute_queued_bytes", "Bytes owed now, over all peers.",
      [](const PeerStatus& peer) { return peer.owed_bytes; });
  add("recent_backlog_count", "recent_backlog_count", "Keys that wait for a retry, over all peers.",
      [](const PeerStatus& peer) { return peer.failed_count; });
  for (const auto& entry : {std::pair("current", &Gauge<double>::current),
                            {"average", &Gauge<double>::average},
                            {"max", &Gauge<double>::max}}) {
    const std::string which = entry.first;
    const auto member = entry.second;
    add(which + "_active_workers", which + "_active_workers",
        "Transfers in progress, over all peers.",
        [member](const PeerStatus& peer) { return peer.workers.*member; });
    add(which + "_transfer_rate", which + "_data_transfer_rate",
        "Bytes sent a second, over all peers.",
        [member](const PeerStatus& peer) { return peer.bytes_per_s.*member; });
  }
}

void add_bucket_share(Scrape& scrape, const PeerStatus& peer, const std::string& bucket) {
  const auto found = peer.buckets.find(bucket);
  static const BucketShare kNone;
  const BucketShare& share = found == peer.buckets.end() ? kNone : found->second;
  Labels labels = {{"bucket", bucket},
                   {"peer", peer.name},
                   {"targetArn", marks::arn(peer.deployment_id, bucket)}};
  const auto named = [](std::string_view name) {
    return Name{kBucket, concat("minio_bucket_replication_", name),
                concat("/bucket/replication/", name)};
  };
  scrape.gauge(named("pending_count"), "Changes that the peer lacks, failed ones included.",
               share.owed.count, labels);
  scrape.gauge(named("pending_bytes"), "Size of the versions that the peer lacks.",
               share.owed.size_bytes, labels);
  scrape.gauge(named("failed_count"), "Keys that have failed and wait for a retry.",
               share.failed_count, labels);
  scrape.counter(named("sent_count"), "Changes delivered to the peer.", share.delivered.count,
                 labels);
  scrape.counter(named("sent_bytes"), "Size of the versions delivered to the peer.",
                 share.delivered.size_bytes, labels);
  if (!share.recent_lag) return;
  labels.emplace_back("operation", "upload");
  scrape.gauge(named("latency_ms"),
               "Mean time from a write until the peer had it, in the last minute with a delivery.",
               in_ms(*share.recent_lag), labels);
}

void add_resync(Scrape& scrape, const std::optional<ResyncStatus>& resync, const Labels& labels) {
  scrape.gauge(own("replication_resync_running"), "1 during a resync.",
               resync && resync->state == ResyncStatus::State::kOngoing, labels);
  const ResyncStatus last = resync.value_or(ResyncStatus());
  scrape.gauge(own("replication_resync_checked_versions"),
               "Versions that the last resync has come to.", last.checked.count, labels);
  scrape.gauge(own("replication_resync_checked_bytes"),
               "Size of the versions that the last resync has come to.", last.checked.size_bytes,
               labels);
  scrape.gauge(own("replication_resync_failed_keys"),
               "Keys of the last resync that wait for a retry.", last.failed.count, labels);
}

void add_outbound(Scrape& scrape, const PeerStatus& peer) {
  const Labels labels = {{"peer", peer.name}};
  Labels details = labels;
  details.insert(details.end(),
                 {{"endpoint", endpoint_of(peer)}, {"mode", std::string(name_of(peer.mode))}});
  scrape.gauge(own("replication_peer_info"), "Always 1.", 1, details);
  scrape.gauge(own("replication_peer_online"), "1 if the peer answers.", peer.online, labels);
  scrape.gauge(own("replication_rpo_seconds"),
               "Age of the oldest change after the peer's watermark.", peer.rpo, labels);
  scrape.gauge(own("replication_owed_changes"), "Changes that the peer lacks.", owed_changes(peer),
               labels);
  scrape.gauge(own("replication_owed_bytes"), "Size of the versions that the peer lacks.",
               peer.owed_bytes, labels);
  scrape.gauge(own("replication_walking"),
               "1 while every key is being checked, so more may be owed than is counted.",
               peer.walking, labels);
  scrape.gauge(own("replication_mrf_keys"), "Keys that have failed and wait for a retry.",
               peer.failed_count, labels);
  scrape.gauge(own("replication_clock_skew_seconds"), "How far the peer's clock is ahead.",
               peer.skew, labels);
  scrape.counter(own("replication_outages_total"), "Times that the peer was found offline.",
                 peer.outages, labels);
  scrape.histogram(own("replication_lag_seconds"), "Time from a write until the peer had it.",
                   peer.lag, 1ms, 100h, labels);
  add_resync(scrape, peer.resync, labels);
}

void add_inbound(Scrape& scrape, Replicator& replicator, const InboundSource& source,
                 Timestamp now) {
  if (!source.last_heard) return;
  // Removed sites may share a name.
  const Labels labels = {{"peer", source.name}, {"peer_id", source.id.str()}};
  scrape.gauge(own("replication_inbound_silence_seconds"),
               "Time since the last heartbeat from that site.", now - *source.last_heard, labels);
  if (const Result<Tally> owed = replicator.count_inbound(source.id)) {
    scrape.gauge(own("replication_inbound_owed_changes"),
                 "Changes that the site has announced and not yet confirmed as delivered.",
                 owed->count, labels);
    scrape.gauge(own("replication_inbound_owed_bytes"),
                 "Size of the versions that the site has announced and not yet confirmed.",
                 owed->size_bytes, labels);
  }
}

}  // namespace

void add_replication(Scrape& scrape, Replicator& replicator, std::span<const BucketInfo> buckets,
                     Timestamp now) {
  const Tally written = replicator.written().total;
  scrape.counter(own("written_changes_total"), "Changes made at this site.", written.count);
  scrape.counter(own("written_bytes_total"), "Size of the versions made at this site.",
                 written.size_bytes);
  const std::vector<PeerStatus> peers = replicator.statuses();
  add_minio_totals(scrape, peers, replicator.received());
  for (const PeerStatus& peer : peers) {
    add_minio_link(scrape, peer);
    add_outbound(scrape, peer);
    for (const BucketInfo& bucket : buckets) add_bucket_share(scrape, peer, bucket.name);
  }
  for (const InboundSource& source : replicator.sources())
    add_inbound(scrape, replicator, source, now);
}

}  // namespace xlfs::metrics
