#include "fusefs/admin/pool_routes.h"

namespace xlfs {
namespace {

const char* name_of(PoolState state) {
  switch (state) {
    case PoolState::kJoining:
      return "joining";
    case PoolState::kActive:
      return "active";
    case PoolState::kDraining:
      return "draining";
    case PoolState::kEmptied:
      return "emptied";
    case PoolState::kDrained:
      break;
  }
  return "drained";
}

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

std::vector<std::string> drives_in_use(const StoreStatus& status) {
  std::vector<std::string> paths;
  for (const DriveStatus& drive : status.drives) paths.push_back(drive.path);
  return paths;
}

Json describe_pools(const StoreStatus& status) {
  Json all = Json::array();
  for (const PoolStatus& pool : status.pools) {
    const bool is_in_use = pool.state != PoolState::kJoining && pool.state != PoolState::kDrained;
    const auto if_in_use = [is_in_use](auto value) { return is_in_use ? Json(value) : Json(); };
    all.push_back(
        {{"number", pool.number},
         {"state", name_of(pool.state)},
         {"drives", pool.drives},
         {"sets", pool.sets},
         {"parity", if_in_use(pool.parity)},
         {"total_bytes", if_in_use(pool.capacity.total_bytes)},
         {"free_bytes", if_in_use(pool.capacity.free_bytes)},
         {"keys_moved", pool.drain.keys_moved},
         {"bytes_moved", pool.drain.bytes_moved},
         {"obstacle", or_null(pool.state == PoolState::kDraining ? pool.drain.obstacle : "")}});
  }
  return all;
}

std::vector<std::string> pool_warnings(const StoreStatus& status) {
  std::vector<std::string> warnings;
  for (const PoolStatus& pool : status.pools) {
    if (pool.state == PoolState::kJoining || pool.state == PoolState::kEmptied) {
      warnings.push_back(concat("pool ", pool.number, " is ", name_of(pool.state),
                                ", which takes a restart; run `xlfs restart`"));
    } else if (pool.state == PoolState::kDraining && !pool.drain.obstacle.empty()) {
      warnings.push_back(
          concat("the drain of pool ", pool.number, " waits: ", pool.drain.obstacle));
    }
  }
  return warnings;
}

namespace pool_routes {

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

}  // namespace pool_routes
}  // namespace xlfs
