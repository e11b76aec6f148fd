#include "fusefs/admin/pool_routes.h"

#include "fusefs/admin/pool_report.h"

namespace xlfs::pool_routes {
namespace {

// The paths are the host's, so whoever names them must be on it.
Result<std::vector<std::string>> drives_in(const http::Request& request, std::string_view body) {
  if (!request.local_uid)
    return Error(ErrorCode::kAccessDenied, "pools are changed on the site's own host");
  const Json listed = Json::parse(body, nullptr, false);
  const auto is_path = [](const Json& path) {
    return path.is_string() && path.get<std::string>().starts_with('/');
  };
  if (!listed.is_array() || listed.empty() || !std::all_of(listed.begin(), listed.end(), is_path))
    return invalid("the body must be a list of absolute paths");
  return listed.get<std::vector<std::string>>();
}

}  // namespace

AdminReply list(const SiteParts& parts, const http::Request&, std::string_view) {
  const StoreStatus status = parts.store.status();
  return reply_with({{"pools", describe_pools(status)}, {"problems", status.problems}});
}

AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body) {
  const std::vector<std::string> added = XLFS_TRY(drives_in(request, body));
  XLFS_TRY(check_not_read_only(parts));
  const std::optional<int> parity = parse_integer<int>(request.parameter("parity"));
  if (request.query.contains("parity") && !parity) return invalid("the parity must be a number");
  std::vector<std::string> all = drives_in_use(parts.store.status());
  for (const std::string& drive : added) {
    if (contains(all, drive)) return invalid(drive, " is a drive of this site already");
  }
  all.insert(all.end(), added.begin(), added.end());
  XLFS_TRY(check_added_drives(parts.config, all));
  XLFS_TRY(parts.store.add_pool(added, parity));
  return reply_with({{"number", parts.store.status().pools.back().number}});
}

AdminReply drain(const SiteParts& parts, const http::Request& request, std::string_view body) {
  const std::vector<std::string> named = XLFS_TRY(drives_in(request, body));
  const bool cancels = XLFS_TRY(flag(request, "cancel"));
  XLFS_TRY(check_not_read_only(parts));
  for (const PoolStatus& pool : parts.store.status().pools) {
    if (!std::ranges::is_permutation(pool.drives, named)) continue;
    XLFS_TRY(parts.store.set_draining(pool.number, !cancels));
    return reply_with({{"number", pool.number}});
  }
  return invalid("no pool has exactly these drives; `xlfs pool list` shows the pools");
}

}  // namespace xlfs::pool_routes
