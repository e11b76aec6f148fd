#include "fusefs/cli/status_report.h"

#include <unistd.h>

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "fusefs/cli/json.h"
#include "fusefs/cli/quantities.h"

namespace xlfs {
namespace {

const char* name_of(DriveStatus::State state) {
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

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json or_null(const std::optional<Timestamp>& time) {
  return time ? Json(format_rfc3339(*time)) : Json();
}

Json describe(const DriveStatus& drive) {
  return {{"path", drive.path},
          {"state", name_of(drive.state)},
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
          {"sent_bytes", peer.sent_bytes}};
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

}  // namespace

std::vector<std::string> drive_problems(const StoreStatus& status) {
  std::vector<std::string> problems;
  if (!status.writable) problems.emplace_back("too few drives are online to write");
  for (const DriveStatus& drive : status.drives) {
    if (drive.state == DriveStatus::State::kOnline) continue;
    problems.push_back(concat("drive ", drive.path, " is ", name_of(drive.state),
                              drive.reason.empty() ? "" : ": ", drive.reason));
  }
  return problems;
}

std::string status_report(const SiteParts& parts, uint64_t versions_lost) {
  // In the order in which a change travels, so that one on its way is seen at least once.
  const VolumeStatus volume = parts.volume.status();
  const std::vector<PeerStatus> peers = parts.service.peers();
  const StoreStatus store = parts.store.status();
  const Result<Capacity> capacity = parts.store.capacity();
  const ScannerStatus scanner = parts.scanner.status();
  const uint16_t port = parts.service.port();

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
                 {"scanner",
                  {{"scanning", scanner.scanning},
                   {"cycles_completed", scanner.cycles_completed},
                   {"keys_scanned", scanner.keys_scanned},
                   {"last_completed", or_null(scanner.last_completed_at)}}},
                 {"usage", describe(parts.usage.usage())}};
  for (const DriveStatus& drive : store.drives) report["drives"].push_back(describe(drive));
  for (const PeerStatus& peer : peers) report["peers"].push_back(describe(peer));
  return to_text(report);
}

}  // namespace xlfs
