// The collectors for S3, webhooks and the process.

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "peersync/http/syntax.h"
#include "peersync/metrics/collectors.h"

namespace xlfs::metrics {
namespace {

Labels operation_labels(const Scrape& scrape, std::string_view operation) {
  if (!scrape.is_v3()) return {{"api", to_lower(operation)}};
  return {{"name", std::string(operation)}, {"type", "s3"}};
}

// The start of the names of one family of S3 counts.
struct Family {
  Name requests;
  Name traffic;
};

Name with_ending(const Name& start, std::string_view ending) {
  return {start.pages, concat(start.v2, ending), concat(start.v3, ending)};
}

void add_counts(Scrape& scrape, const Family& family,
                const RequestTotals::ByOperation<RequestCounts>& operations, Labels labels) {
  RequestCounts sum;
  for (const auto& [operation, counts] : operations) {
    Labels all = operation_labels(scrape, operation);
    all.insert(all.end(), labels.begin(), labels.end());
    const auto add = [&](std::string_view ending, std::string_view help, uint64_t value) {
      scrape.counter(with_ending(family.requests, ending), help, value, all);
    };
    add("total", "S3 requests.", counts.total);
    // MinIO has this metric only for the whole site, not for each bucket.
    if (labels.empty()) {
      add("errors_total", "S3 requests that failed.", counts.client_errors + counts.server_errors);
    }
    add("4xx_errors_total", "S3 requests that failed with a 4xx status.", counts.client_errors);
    add("5xx_errors_total", "S3 requests that failed with a 5xx status.", counts.server_errors);
    sum.received_bytes += counts.received_bytes;
    sum.sent_bytes += counts.sent_bytes;
  }
  if (scrape.is_v3()) labels.emplace_back("type", "s3");
  scrape.counter(with_ending(family.traffic, "received_bytes"),
                 "Stated length of the bodies of S3 requests that succeeded.", sum.received_bytes,
                 labels);
  scrape.counter(with_ending(family.traffic, "sent_bytes"),
                 "Stated length of the replies to S3 requests that succeeded.", sum.sent_bytes,
                 labels);
}

// From a file of lines such as "VmRSS:  1024 kB".
std::map<std::string, uint64_t> read_proc_fields(const char* path) {
  std::map<std::string, uint64_t> fields;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const auto [name, after] = http::split_once(line, ':');
    const std::string_view rest = trim(after);
    if (const auto value = parse_integer<uint64_t>(rest.substr(0, rest.find(' ')))) {
      fields[std::string(name)] = *value * (rest.ends_with(" kB") ? kKiB : 1);
    }
  }
  return fields;
}

std::optional<uint64_t> field_in(const std::map<std::string, uint64_t>& fields, const char* name) {
  const auto found = fields.find(name);
  return found == fields.end() ? std::nullopt : std::optional(found->second);
}

std::optional<uint64_t> open_descriptors() {
  std::error_code error;
  uint64_t count = 0;
  for (std::filesystem::directory_iterator next("/proc/self/fd", error), end; !error && next != end;
       next.increment(error)) {
    ++count;
  }
  // The descriptor that reads the directory is not counted.
  return error ? std::nullopt : std::optional(count - 1);
}

void add_host(Scrape& scrape) {
  const auto memory = read_proc_fields("/proc/meminfo");
  for (const auto& [name, field] :
       {std::pair("total", "MemTotal"), {"free", "MemFree"}, {"available", "MemAvailable"}}) {
    scrape.gauge({kResource, concat("minio_node_mem_", name), concat("/system/memory/", name)},
                 "Bytes of the host's memory.", field_in(memory, field));
  }
  if (double load = 0; getloadavg(&load, 1) == 1) {
    scrape.gauge({kResource, "minio_node_cpu_avg_load1", "/system/cpu/load"},
                 "The host's load over a minute.", load);
  }
}

}  // namespace

void add_requests(Scrape& scrape, const RequestTotals& requests) {
  const Family of_site{{kCluster | kNode, "minio_s3_requests_", "/api/requests/"},
                       {kCluster | kNode, "minio_s3_traffic_", "/api/requests/traffic_"}};
  const Family of_bucket{{kBucket, "minio_bucket_requests_", "/bucket/api/"},
                         {kBucket, "minio_bucket_traffic_", "/bucket/api/traffic_"}};
  add_counts(scrape, of_site, requests.counts, {});
  for (const auto& [bucket, counts] : requests.buckets) {
    add_counts(scrape, of_bucket, counts, {{"bucket", bucket}});
  }
  for (const auto& [operation, counts] : requests.latencies) {
    scrape.distribution(with_ending(of_site.requests, "ttfb_seconds_distribution"),
                        "S3 requests whose reply began within this time.", counts,
                        operation_labels(scrape, operation));
  }
}

void add_webhooks(Scrape& scrape, std::span<const WebhookStatus> webhooks) {
  uint64_t sent = 0;
  uint64_t dropped = 0;
  for (const WebhookStatus& webhook : webhooks) {
    scrape.gauge(own("webhook_queued_events"), "Events that the webhook has yet to take.",
                 webhook.counts.queued, {{"webhook", webhook.name}});
    sent += webhook.sent;
    dropped += webhook.counts.dropped;
  }
  scrape.counter(
      {kCluster | kNode, "minio_notify_events_sent_total", "/notification/events_sent_total"},
      "Events that webhooks have taken.", sent);
  scrape.counter(
      {kCluster | kNode, "minio_notify_events_skipped_total", "/notification/events_skipped_total"},
      "Events that were dropped from a full queue.", dropped);
}

void add_process(Scrape& scrape, Timestamp started_at, Timestamp now) {
  const auto named = [](std::string_view v2, std::string_view v3) {
    return Name{kCluster, concat("minio_node_", v2), concat("/system/process/", v3)};
  };
  scrape.gauge(named("process_starttime_seconds", "start_time_seconds"),
               "When the daemon started, in Unix time.", started_at.time_since_epoch());
  scrape.gauge(named("process_uptime_seconds", "uptime_seconds"), "Time since the daemon started.",
               now - started_at);
  if (timespec cpu{}; clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0) {
    scrape.counter(named("process_cpu_total_seconds", "cpu_total_seconds"),
                   "CPU time of the daemon.",
                   std::chrono::seconds(cpu.tv_sec) + std::chrono::nanoseconds(cpu.tv_nsec));
  }
  scrape.gauge(named("process_resident_memory_bytes", "resident_memory_bytes"),
               "Resident memory of the daemon.",
               field_in(read_proc_fields("/proc/self/status"), "VmRSS"));
  scrape.gauge(named("file_descriptor_open_total", "file_descriptor_open_total"),
               "Descriptors that the daemon has open.", open_descriptors());
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    scrape.gauge(named("file_descriptor_limit_total", "file_descriptor_limit_total"),
                 "Descriptors that the daemon may have open.", limit.rlim_cur);
  }
  const auto io = read_proc_fields("/proc/self/io");
  for (const char* field : {"read_bytes", "write_bytes"}) {
    if (const auto bytes = field_in(io, field)) {
      scrape.counter(named(concat("io_", field), concat("io_", field)),
                     "Bytes that the daemon has moved from or to block devices.", *bytes);
    }
  }
  add_host(scrape);
}

}  // namespace xlfs::metrics
