// The command of commands.h that says what xlfs would serve from MinIO's drives.

#include "engine/meta/version_name.h"
#include "engine/store/drive_check.h"
#include "fusefs/admin/json.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/protection.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

std::string describe_unservable(const Unservable& found) {
  return concat("Cannot serve ", found.bucket, found.key.empty() ? "" : "/", found.key,
                found.version ? ", version " + version_name(*found.version) : "", ": ",
                found.reason);
}

Json fields_of(const DriveCheck& check, Json unservable) {
  Json pools = Json::array();
  for (const DriveCheck::Pool& pool : check.pools)
    pools.push_back({{"sets", pool.sets}, {"drives_per_set", pool.drives_per_set}});
  Json buckets = Json::array();
  for (const DriveCheck::Bucket& bucket : check.buckets) {
    buckets.push_back({{"name", bucket.name},
                       {"keys", bucket.keys},
                       {"versions", bucket.versions},
                       {"bytes", bucket.bytes}});
  }
  return {{"format_version", kJsonFormatVersion},
          {"pools", std::move(pools)},
          {"unusable_drives", check.unusable_drives},
          {"buckets", std::move(buckets)},
          {"unservable", std::move(unservable)}};
}

void print_check(const DriveCheck& check) {
  for (size_t i = 0; i < check.pools.size(); ++i) {
    print_line(concat("Pool ", i + 1, " has ", format_count(check.pools[i].sets, "set"), " of ",
                      format_count(check.pools[i].drives_per_set, "drive"), '.'));
  }
  for (const std::string& why : check.unusable_drives) print_line("Not usable: " + why);
  std::vector<std::vector<std::string>> rows = {{"BUCKET", "KEYS", "VERSIONS SERVED", "SIZE"}};
  for (const DriveCheck::Bucket& bucket : check.buckets) {
    rows.push_back(
        {bucket.name, concat(bucket.keys), concat(bucket.versions), format_bytes(bucket.bytes)});
  }
  print_table(rows);
  if (check.unservable_count == 0) print_line("xlfs would serve all of it.");
}

}  // namespace

Result<void> run_check_drives(const DaemonRequest& request, Manner manner) {
  SiteConfig config = XLFS_TRY(load_config(request));
  XLFS_TRY(load_protection(config));
  const Logger silent(Logger::Level::kOff);
  Json unservable = Json::array();
  const auto note = [&](const Unservable& found) {
    if (!manner.json) return print_line(describe_unservable(found));
    unservable.push_back(
        {{"bucket", found.bucket},
         {"key", or_null(found.key)},
         {"version_id", found.version ? Json(version_name(*found.version)) : Json()},
         {"reason", found.reason}});
  };
  const DriveCheck check = XLFS_TRY(check_drives(
      config.drives, {.parity = config.parity, .master_key = config.master_key}, silent, note));
  if (!print_as_json(manner, fields_of(check, std::move(unservable)))) print_check(check);
  if (check.unservable_count == 0) return {};
  return Error(ErrorCode::kUnsupported, "xlfs would not serve ",
               format_count(check.unservable_count, "item"),
               "; deal with each through MinIO before you move the drives over");
}

}  // namespace xlfs
