#include "fusefs/cli/status_screen.h"

#include <algorithm>
#include <cmath>

#include "engine/base/time_format.h"
#include "fusefs/cli/pool_wording.h"
#include "fusefs/cli/scrub_wording.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

// A field that an older daemon lacks is read with value(), since a package upgrade replaces the
// command before the daemon.
namespace xlfs {
namespace {

using ScreenRows = std::vector<std::vector<std::string>>;

// These limits let a large site fit on a screen. --json shows everything.
constexpr size_t kMostHealthyDrivesShown = 4;
constexpr size_t kMostBucketsShown = 3;

std::string describe_age(const Json& status, const Json& time) {
  return format_duration(age_of(status, time));
}

std::string describe_seconds(const Json& seconds) {
  if (seconds.is_null()) return "unknown";
  return format_duration(std::chrono::milliseconds(std::llround(seconds.get<double>() * 1000)));
}

std::string describe_skew(const Json& seconds) {
  if (seconds.is_null()) return "unknown";
  return concat(seconds < 0 ? "-" : "+", describe_seconds(std::abs(seconds.get<double>())));
}

std::string describe_space(const Json& holder) {
  if (holder.at("total_bytes").is_null() || holder.at("total_bytes") == 0) return "";
  return concat(format_bytes(holder.at("free_bytes")), " free of ",
                format_bytes(holder.at("total_bytes")));
}

std::string describe_scanner(const Json& status) {
  const Json& scanner = status.at("scanner");
  const Json took = scanner.value("last_cycle_seconds", Json());
  const std::string last = took.is_null() ? "" : "; the last scan took " + describe_seconds(took);
  if (scanner.at("scanning")) {
    return concat("scanning, ", format_count(scanner.at("keys_scanned"), "key"), " so far", last);
  }
  if (scanner.at("last_completed").is_null()) return "waiting";
  return concat("finished ", describe_age(status, scanner.at("last_completed")), " ago", last);
}

uint64_t old_bytes_of(const Json& bucket) {
  return bucket.at("total_bytes").get<uint64_t>() - bucket.at("current_bytes").get<uint64_t>();
}

void add_usage_rows(ScreenRows& rows, const Json& status) {
  const Json& usage = status.at("usage");
  if (usage.is_null()) return rows.push_back({"Data:", "still being counted"});
  std::vector<Json> buckets = usage.at("buckets");
  const auto sum = [&buckets](const char* field) {
    uint64_t total = 0;
    for (const Json& bucket : buckets) total += bucket.at(field).get<uint64_t>();
    return total;
  };
  rows.push_back({"Data:", concat(format_bytes(sum("current_bytes")), " in ",
                                  format_count(sum("objects"), "object"))});
  std::string old = concat(format_bytes(sum("total_bytes") - sum("current_bytes")), " in ",
                           format_count(sum("versions") - sum("objects"), "old version"));
  std::erase_if(buckets, [](const Json& bucket) { return old_bytes_of(bucket) == 0; });
  std::ranges::stable_sort(buckets, std::greater<>(), old_bytes_of);
  for (size_t i = 0; buckets.size() > 1 && i < std::min(buckets.size(), kMostBucketsShown); ++i) {
    old += concat(i == 0 ? ": " : ", ", text(buckets[i].at("name")), ' ',
                  format_bytes(old_bytes_of(buckets[i])));
  }
  rows.push_back({"History:", buckets.size() > kMostBucketsShown ? old + ", ..." : old});
}

void add_activity_rows(ScreenRows& rows, const Json& status) {
  for (const Json& source : status.at("inbound")) {
    const Json count = source.value("announced_count", Json());
    if (count.is_null() || count == 0) continue;
    rows.push_back(
        {"Inbound:", concat(text(source.at("name")), " owes up to ", format_count(count, "change"),
                            ", ", format_bytes(source.at("announced_bytes")), "; heard ",
                            describe_age(status, source.at("last_heard")), " ago")});
  }
  for (const Json& peer : status.at("peers")) {
    const Json& resync = peer.at("resync");
    if (resync.is_null()) continue;
    rows.push_back({"Resync:", concat("to ", text(peer.at("name")), ", ", text(resync.at("state")),
                                      ", ", format_count(resync.at("checked_count"), "version"),
                                      " (", format_bytes(resync.at("checked_bytes")), ")")});
  }
  if (const Json tables = status.value("tables", Json());
      !tables.is_null() && tables.at("warehouses") != 0) {
    rows.push_back({"Tables:", concat(text(tables.at("role")), ", ",
                                      format_count(tables.at("warehouses"), "warehouse"), ", ",
                                      format_count(tables.at("behind"), "table"), " behind")});
  }
  for (const Json& webhook : status.at("webhooks")) {
    rows.push_back({"Webhook:", concat(text(webhook.at("name")), ", ",
                                       format_count(webhook.at("queued"), "event"), " queued, ",
                                       webhook.at("dropped").dump(), " dropped")});
  }
}

std::string describe_mount(const Json& status) {
  const std::string bucket = text(status.at("bucket"));
  return concat(text(status.at("mountpoint")), bucket.empty() ? "" : ", bucket ", bucket,
                status.at("read_only") ? ", read-only" : "");
}

ScreenRows state_rows(const Json& status) {
  ScreenRows rows = {{"State:", text(status.at("state"))}};
  for (const Json& problem : status.at("problems")) rows.push_back({"Problem:", text(problem)});
  for (const Json& warning : status.at("warnings")) rows.push_back({"Warning:", text(warning)});
  return rows;
}

void print_summary(const Json& status) {
  ScreenRows rows = state_rows(status);
  const std::string name = text(status.value("name", Json()));
  rows.push_back(
      {"Site:", concat(name, name.empty() ? "" : ", ", text(status.at("deployment_id")))});
  rows.push_back({"Role:", text(status.at("role"))});
  if (!status.at("mountpoint").is_null()) rows.push_back({"Mount:", describe_mount(status)});
  if (!status.at("port").is_null()) rows.push_back({"Port:", status.at("port").dump()});
  rows.push_back({"Space:", concat(describe_space(status), " (",
                                   format_count(status.at("drives").size(), "drive"), ", parity ",
                                   status.at("parity").dump(), ")")});
  add_usage_rows(rows, status);
  rows.push_back({"Unsettled:", describe_unsettled(status)});
  if (const Json unfolded = status.value("unfolded", Json());
      unfolded.is_object() && unfolded.at("files") != 0) {
    rows.push_back({"Unfolded:", concat(format_bytes(unfolded.at("bytes")), " of patches in ",
                                        format_count(unfolded.at("files"), "file"))});
  }
  if (const Json snapshots = status.value("snapshots", Json());
      snapshots.is_object() && snapshots.at("count") != 0) {
    rows.push_back({"Snapshots:", concat(snapshots.at("count").dump(), ", the newest ",
                                         text(snapshots.at("newest")), " of ",
                                         to_the_second(snapshots.at("newest_time")))});
  }
  for (const Json& backup : status.value("backups", Json::array())) {
    rows.push_back(
        {"Backup:", concat(text(backup.at("name")), backup.at("snapshot").is_null()
                                                        ? " has no snapshot yet"
                                                        : " has " + text(backup.at("snapshot")))});
  }
  rows.push_back({"Scanner:", describe_scanner(status)});
  if (status.contains("scrub"))
    rows.push_back({"Scrub:", describe_scrub_state(status.at("scrub"))});
  add_activity_rows(rows, status);
  if (status.at("peers").empty()) rows.push_back({"Peers:", "none"});
  print_fields(rows);
}

// Empty for a drive that has never had a fault, and is not slow.
std::string describe_faults(const Json& drive) {
  std::string said = drive.value("slow", false) ? ", slow" : "";
  for (const auto& [field, noun] :
       {std::pair("bad_checksums", "bad checksum"), std::pair("io_errors", "I/O error")}) {
    if (const uint64_t count = drive.value(field, uint64_t{0}); count > 0)
      said += ", " + format_count(count, noun);
  }
  return said;
}

void print_drives(const Json& drives) {
  ScreenRows rows = {{}, {"DRIVE", "STATE", "SPACE"}};
  std::vector<Json> folded;
  for (const Json& drive : drives) {
    const std::string state = text(drive.at("state")) + describe_faults(drive);
    if (drives.size() > kMostHealthyDrivesShown && state == "online") {
      folded.push_back(drive);
    } else {
      rows.push_back({text(drive.at("path")), state, describe_space(drive)});
    }
  }
  if (!folded.empty()) {
    const Json& fullest = *std::ranges::min_element(folded, [](const Json& a, const Json& b) {
      return a.at("free_bytes") < b.at("free_bytes");
    });
    rows.push_back({format_count(folded.size(), "drive"), "online",
                    describe_space(fullest) + " on the fullest"});
  }
  print_table(rows);
}

void print_peers(const Json& status) {
  ScreenRows links = {{}, {"PEER", "URL", "STATE", "BACKLOG"}};
  ScreenRows rpo_rows = {{}, {"PEER", "MODE", "RPO", "WATERMARK", "SKEW", "LIMIT"}};
  for (const Json& peer : status.at("peers")) {
    links.push_back({text(peer.at("name")), text(peer.at("url")),
                     peer.at("online") ? "online" : "offline", describe_backlog(status, peer)});
    const Json& limit = peer.at("bandwidth_bytes_per_s");
    rpo_rows.push_back(
        {text(peer.at("name")), text(peer.at("mode")), describe_seconds(peer.at("rpo_seconds")),
         peer.at("watermark").is_null() ? "none yet" : to_the_second(peer.at("watermark")),
         describe_skew(peer.at("skew_seconds")),
         limit.is_null() ? "none" : format_bytes(limit) + "/s"});
  }
  print_table(links);
  print_table(rpo_rows);
}

std::string describe_store(const Json& store) {
  if (store.at("protocol") == "xlfs")
    return "an xlfs site, with hard links, ACLs and atomic renames";
  std::map<std::string, std::string> requests_by_fate;
  for (const auto& [request, fate] : store.at("conditions").items()) {
    std::string& requests = requests_by_fate[text(fate)];
    requests += concat(requests.empty() ? "" : ", ", request);
  }
  std::string said = store.at("product") == "unknown" ? "an S3 store" : text(store.at("product"));
  for (const auto& [fate, requests] : requests_by_fate)
    said += concat("; conditions ", fate, " on ", requests);
  return said;
}

void print_remote_status(const Json& status) {
  const Json& remote = status.at("remote");
  ScreenRows rows = state_rows(status);
  std::string store = text(remote.at("url"));
  if (remote.at("urls").size() > 1)
    store += concat(", one of ", remote.at("urls").size(), " sites");
  if (!remote.at("online")) store += ", offline since " + to_the_second(remote.at("offline_since"));
  rows.push_back({"Store:", store});
  if (const Json found = remote.value("store", Json()); !found.is_null())
    rows.push_back({"Kind:", describe_store(found)});
  rows.push_back({"Mount:", concat(describe_mount(status), ", fsync=", text(remote.at("fsync")))});
  rows.push_back({"Unsent:", describe_unsettled(status)});
  const Json& free_bytes = remote.at("state_free_bytes");
  rows.push_back(
      {"Journal:", concat(text(remote.at("state_dir")),
                          free_bytes.is_null() ? "" : ", " + format_bytes(free_bytes) + " free")});
  rows.push_back({"Cache:", remote.at("cache_dir").is_null()
                                ? "none"
                                : concat(text(remote.at("cache_dir")), ", ",
                                         format_bytes(remote.at("cache_bytes")), " of ",
                                         format_bytes(remote.at("cache_limit_bytes")))});
  rows.push_back({"Traffic:", concat(format_count(remote.at("requests"), "request"), " (",
                                     remote.at("retries").dump(), " retried), ",
                                     format_bytes(remote.at("sent_bytes")), " sent, ",
                                     format_bytes(remote.at("received_bytes")), " received")});
  print_fields(rows);
}

}  // namespace

std::chrono::milliseconds age_of(const Json& status, const Json& time) {
  const auto now = parse_rfc3339(text(status.at("time")));
  const auto then = parse_rfc3339(text(time));
  if (!now || !then) return {};
  return std::chrono::duration_cast<std::chrono::milliseconds>(*now - *then);
}

std::string describe_unsettled(const Json& status) {
  const Json& unsettled = status.at("unsettled");
  if (unsettled.at("files") == 0) return "nothing";
  return concat(format_count(unsettled.at("files"), "file"), ", the oldest for ",
                describe_age(status, unsettled.at("oldest")));
}

std::string describe_backlog(const Json& status, const Json& peer) {
  if (peer.at("caught_up")) return "up to date";
  std::string backlog = concat("owed ", peer.at("walking") ? "at least " : "",
                               format_count(peer.at("owed_count"), "change"), ", ",
                               format_bytes(peer.at("owed_bytes")));
  if (!peer.at("oldest_owed").is_null()) {
    backlog += concat(", the oldest for ", describe_age(status, peer.at("oldest_owed")));
  }
  const uint64_t failed = peer.at("failed_count");
  return failed == 0 ? backlog : concat(backlog, "; ", failed, " failed");
}

void print_status(const Json& status) {
  if (status.contains("remote")) return print_remote_status(status);
  print_summary(status);
  if (const Json pools = status.value("pools", Json::array()); count_pools_in_use(pools) > 1) {
    print_line("");
    print_pools(pools);
  }
  print_drives(status.at("drives"));
  if (!status.at("peers").empty()) print_peers(status);
}

}  // namespace xlfs
