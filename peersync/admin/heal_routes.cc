#include "peersync/admin/heal_routes.h"

#include "peersync/admin/server_routes.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs {
namespace {

constexpr std::string_view kHealPath = "/minio/admin/v3/heal/";
constexpr uint64_t kDeepScanMode = 2;
constexpr ApiCode kHealIsRunning{"XMinioHealAlreadyRunning", 400, ErrorCode::kBusy};
constexpr ApiCode kNoSuchHeal{"XMinioHealNoSuchProcess"};

Result<HealScope> heal_scope_of(const Call& call) {
  const Json options = XLFS_TRY(parse_json(call.body));
  if (member_at(options, "dryRun") == true)
    return not_implemented("a dry run of a heal; `xlfs status` says what needs one");
  if (member_at(options, "remove") == true)
    return not_implemented("--remove, since the remains of a lost version may be all there is");
  if (!member_at(options, "pool").is_null() || !member_at(options, "set").is_null())
    return not_implemented("a heal of one pool or set");
  const auto [bucket, key] =
      http::split_once(std::string_view(call.request.path).substr(kHealPath.size()), '/');
  if (!bucket.empty() || !key.empty()) XLFS_TRY(check_bucket_name(bucket));
  return HealScope{std::string(bucket), std::string(key), member_at(options, "recursive") == true,
                   count_at(options, "scanMode") == kDeepScanMode};
}

// The set of the drives that were mended. If none was, the key's set is not known, and the one with
// the most drives out stands for it.
size_t set_to_show(const HealedItem& item, const StoreStatus& status) {
  std::vector<int> drives_out(status.sets.size());
  for (const DriveStatus& drive : status.drives) {
    if (item.mended_drives.contains(drive.path)) return drive.set;
    drives_out[drive.set] += minio_drive_state(drive) == "ok" ? 0 : 1;
  }
  return std::ranges::max_element(drives_out) - drives_out.begin();
}

Json describe_item(const HealedItem& item, const StoreStatus& status) {
  const size_t set = set_to_show(item, status);
  Json before = Json::array();
  Json after = Json::array();
  for (const DriveStatus& drive : status.drives) {
    if (drive.set != set) continue;
    const std::string_view state = item.loss.empty() ? minio_drive_state(drive) : "corrupt";
    after.push_back({{"endpoint", drive.path}, {"state", state}});
    before.push_back({{"endpoint", drive.path},
                      {"state", item.mended_drives.contains(drive.path) ? "missing" : state}});
  }
  return {{"resultId", item.number},
          {"type", item.key.empty() ? "bucket" : "object"},
          {"bucket", item.bucket},
          {"object", printable(item.key)},
          {"versionId", s3::format_version_id(item.version)},
          {"detail", item.loss},
          {"parityBlocks", status.sets[set].parity},
          {"dataBlocks", status.sets[set].read_quorum},
          {"diskCount", after.size()},
          {"setCount", 1},
          {"before", {{"drives", before}}},
          {"after", {{"drives", after}}},
          {"objectSize", item.size_bytes}};
}

}  // namespace

void HealRoutes::add_to(Gateway& gateway) {
  gateway.add({.method = "POST",
               .target = Route::Target::kPrefix,
               .selector = std::string(kHealPath),
               .action = "admin:Heal",
               .handler = [this](Call& call) {
                 return call.parameter("clientToken").empty() ? start(call) : report(call);
               }});
}

void HealRoutes::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  last_ = {};
}

Result<http::Response> HealRoutes::start(const Call& call) {
  const HealScope scope = XLFS_TRY(heal_scope_of(call));
  if (!scope.bucket.empty()) XLFS_TRY(store_.bucket(scope.bucket));
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return Error(ErrorCode::kUnavailable, "the site is stopping");
  const bool is_running = last_.job && !last_.job->has_ended();
  if (call.request.query.contains("forceStop")) {
    last_ = {.at = clock_.now()};
  } else if (!is_running || call.request.query.contains("forceStart")) {
    last_ = {Uuid::random().str(), clock_.now(), std::make_shared<HealJob>(store_, scope)};
  } else if (last_.job->scope() != scope) {
    return api_error(kHealIsRunning, "another heal is running; wait for it, or give --force-start");
  }
  return json_response(dump_json({{"clientToken", last_.token},
                                  {"clientAddress", call.request.remote_address},
                                  {"startTime", format_rfc3339(last_.at)}}));
}

Result<http::Response> HealRoutes::report(const Call& call) {
  std::unique_lock lock(mutex_);
  const Started started = last_;
  lock.unlock();
  if (started.token != call.parameter("clientToken"))
    return api_error(kNoSuchHeal, "that heal has been stopped; start it again");
  const HealJob::News news = started.job->take_news();
  const StoreStatus status = store_.status();
  Json items = Json::array();
  for (const HealedItem& item : news.items) items.push_back(describe_item(item, status));
  const bool has_failed = news.outcome && !news.outcome->ok();
  return json_response(dump_json({{"summary", has_failed     ? "stopped"
                                              : news.outcome ? "finished"
                                                             : "running"},
                                  {"detail", has_failed ? news.outcome->error().message : ""},
                                  {"startTime", format_rfc3339(started.at)},
                                  {"items", items}}));
}

}  // namespace xlfs
