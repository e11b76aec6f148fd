#include "fusefs/cli/status_report.h"

#include <unistd.h>

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "fusefs/cli/peer_mode.h"
#include "fusefs/cli/peer_routes.h"
#include "fusefs/cli/quantities.h"
#include "peersync/bucket/features.h"
#include "peersync/recovery/conflicts.h"
#include "peersync/recovery/role.h"
#include "peersync/replication/replicator.h"

namespace xlfs {
namespace {

constexpr auto kTolerableSkew = std::chrono::milliseconds(100);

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

Json seconds_of(const std::optional<std::chrono::nanoseconds>& time) {
  return time ? Json(std::chrono::duration<double>(*time).count()) : Json();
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

Json describe(const DriveStatus& drive) {
  return {{"path", drive.path},
          {"state", state_name(drive.state)},
          {"reason", or_null(drive.reason)},
          {"total_bytes", drive.total_bytes},
          {"free_bytes", drive.free_bytes}};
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
          {"error", or_null(peer.last_error)},
          {"sent_count", peer.sent_count},
          {"sent_bytes", peer.sent_bytes},
          {"mode", name_of(peer.mode)},
          {"bandwidth_bytes_per_s",
           peer.bandwidth_bytes_per_s != 0 ? Json(peer.bandwidth_bytes_per_s) : Json()},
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
                       {"delete_markers", bucket.delete_markers}});
  }
  return {{"counted_at", format_rfc3339(usage->counted_at)}, {"buckets", std::move(buckets)}};
}

void add_peer_problems(std::vector<std::string>& problems, const std::vector<PeerStatus>& peers,
                       bool listens) {
  for (const PeerStatus& peer : peers) {
    if (peer.online && peer.failed_count == 0 && peer.last_error.empty()) continue;
    problems.push_back(concat("peer ", peer.name, peer.online ? " has failures" : " is offline",
                              peer.last_error.empty() ? "" : ": ", peer.last_error));
  }
  if (!peers.empty() && !listens) {
    problems.emplace_back("peers cannot send to this site; start it with listen=HOST:PORT");
  }
}

// What needs attention, though every byte is safe.
std::vector<std::string> warnings_of(const SiteParts& parts, const std::vector<PeerStatus>& peers,
                                     size_t conflicts) {
  std::vector<std::string> warnings = parts.service.buckets().warnings();
  for (const PeerStatus& peer : peers) {
    if (!peer.skew || std::chrono::abs(*peer.skew) <= kTolerableSkew) continue;
    const auto skew = std::chrono::round<std::chrono::milliseconds>(std::chrono::abs(*peer.skew));
    warnings.push_back(concat("the clock of peer ", peer.name, " is ", format_duration(skew),
                              peer.skew->count() > 0 ? " ahead" : " behind",
                              ", so the earlier of two concurrent writes may win; check NTP"));
  }
  if (conflicts > 0) {
    warnings.push_back(
        concat(format_count(conflicts, "conflict"), " to settle; see `xlfs conflicts`"));
  }
  if (parts.table_warnings) {
    for (std::string& line : parts.table_warnings()) warnings.push_back(std::move(line));
  }
  return warnings;
}

}  // namespace

std::vector<std::string> drive_problems(const StoreStatus& status) {
  std::vector<std::string> problems;
  if (!status.writable) problems.emplace_back("too few drives are online to write");
  for (const DriveStatus& drive : status.drives) {
    if (drive.state == DriveStatus::State::kOnline) continue;
    problems.push_back(concat("drive ", drive.path, " is ", state_name(drive.state),
                              drive.reason.empty() ? "" : ": ", drive.reason));
  }
  return problems;
}

std::string status_report(const SiteParts& parts, uint64_t versions_lost) {
  // In the order in which a change travels, so that one on its way is seen at least once.
  const VolumeStatus volume = parts.volume.status();
  const std::vector<PeerStatus> peers = parts.service.replicator().statuses();
  const StoreStatus store = parts.store.status();
  const Result<Capacity> capacity = parts.store.capacity();
  const ScannerStatus scanner = parts.scanner.status();
  const uint16_t port = parts.service.port();
  const size_t conflicts = parts.service.conflicts().count();

  std::vector<std::string> problems = drive_problems(store);
  if (const Result<void> room = parts.store.check_room(kMiB, 1); !room && store.writable) {
    problems.push_back(room.error().message);
  }
  if (!volume.settle_error.empty()) {
    problems.push_back(concat("changes cannot be stored: ", volume.settle_error));
  }
  if (versions_lost > 0) {
    problems.push_back(concat(format_count(versions_lost, "version"),
                              " cannot be read; `xlfs heal --deep` lists them"));
  }
  add_peer_problems(problems, peers, port != 0);
  const bool is_syncing =
      volume.unsettled_files > 0 ||
      std::any_of(peers.begin(), peers.end(), [](const auto& peer) { return !peer.caught_up; });

  Json report = {{"format_version", kJsonFormatVersion},
                 {"state", !problems.empty() ? "degraded"
                           : is_syncing      ? "syncing"
                                             : "ok"},
                 {"problems", problems},
                 {"warnings", warnings_of(parts, peers, conflicts)},
                 {"role", name_of(parts.service.role().role())},
                 {"time", format_rfc3339(parts.clock.now())},
                 {"version", XLFS_VERSION},
                 {"pid", getpid()},
                 {"deployment_id", parts.store.deployment_id().str()},
                 {"mountpoint", or_null(parts.config.mountpoint)},
                 {"bucket", or_null(parts.config.bucket)},
                 {"read_only", parts.config.read_only()},
                 {"port", port != 0 ? Json(port) : Json()},
                 {"parity", store.parity},
                 {"writable", store.writable},
                 {"total_bytes", capacity ? Json(capacity->total_bytes) : Json()},
                 {"free_bytes", capacity ? Json(capacity->free_bytes) : Json()},
                 {"drives", Json::array()},
                 {"unsettled",
                  {{"files", volume.unsettled_files},
                   {"bytes", volume.unsettled_bytes},
                   {"oldest", or_null(volume.oldest_unsettled)},
                   {"error", or_null(volume.settle_error)}}},
                 {"peers", Json::array()},
                 {"inbound", Json::array()},
                 {"conflicts", conflicts},
                 {"webhooks", Json::array()},
                 {"scanner",
                  {{"scanning", scanner.scanning},
                   {"cycles_completed", scanner.cycles_completed},
                   {"keys_scanned", scanner.keys_scanned},
                   {"last_completed", or_null(scanner.last_completed_at)}}},
                 {"usage", describe(parts.usage.usage())}};
  for (const DriveStatus& drive : store.drives) report["drives"].push_back(describe(drive));
  for (const PeerStatus& peer : peers) report["peers"].push_back(describe(peer));
  for (const InboundSource& source : parts.service.replicator().sources()) {
    report["inbound"].push_back(peer_routes::describe(source));
  }
  for (const WebhookStatus& webhook : parts.service.buckets().webhooks()) {
    report["webhooks"].push_back(describe(webhook));
  }
  return to_text(report);
}

}  // namespace xlfs
