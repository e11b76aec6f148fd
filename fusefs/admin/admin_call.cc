#include "fusefs/admin/admin_call.h"

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {

Result<bool> flag(const http::Request& request, std::string_view name) {
  const std::string_view value = request.parameter(name);
  if (value == "true" || value == "false" || !request.query.contains(name)) return value == "true";
  return invalid(name, " must be true or false");
}

Result<std::optional<SteadyTime>> deadline_of(const http::Request& request) {
  if (!request.query.contains("timeout")) return std::nullopt;
  return steady_now() + XLFS_TRY(parse_duration(request.parameter("timeout")));
}

Json unsettled_fields(const VolumeStatus& volume) {
  return {{"files", volume.unsettled_files},
          {"bytes", volume.unsettled_bytes},
          {"oldest", or_null(volume.oldest_unsettled)},
          {"error", or_null(volume.settle_error)}};
}

http::Response reply_with(const Json& fields) {
  return json_response(to_text(with_format_version(fields)));
}

Result<void> check_not_read_only(const SiteParts& parts) {
  if (!parts.config.read_only()) return {};
  return Error(ErrorCode::kReadOnly, "the site is mounted read-only; mount it without ro");
}

Result<void> check_writable(const SiteParts& parts) {
  XLFS_TRY(check_not_read_only(parts));
  return parts.store.check_write({});
}

Result<std::string> required(const http::Request& request, std::string_view name) {
  if (!request.query.contains(name)) return invalid("the parameter ", name, " is missing");
  return std::string(request.parameter(name));
}

Result<KeyScope> locate(Volume& volume, const http::Request& request, std::string_view parameter) {
  return volume.locate(XLFS_TRY(required(request, parameter)));
}

std::string store_path_of(const KeyScope& place) {
  return place.bucket.empty() ? "" : concat(place.bucket, '/', place.key);
}

std::string shown_path(const SiteConfig& config, std::string_view path) {
  std::string shown;
  const std::vector<std::string_view> segments =
      split(path.substr(std::min(config.root_path().size(), path.size())), '/');
  for (const std::string_view& segment : segments) {
    const std::string name = name_for(segment);
    shown += concat(&segment == segments.data() ? "" : "/", is_utf8(name) ? name : segment);
  }
  return shown.empty() ? "./" : shown;
}

// Volume::cut cannot be cancelled, so it is called with ever longer deadlines. Between those calls
// the caller or the site can give up.
Result<void> cut(const SiteParts& parts, const http::Request& request,
                 std::optional<SteadyTime> deadline) {
  for (auto turn = 2s;; turn *= 2) {
    const auto end = std::min(steady_now() + turn, deadline.value_or(SteadyTime::max()));
    Result<void> synced = parts.volume.cut(end);
    if (!synced.is(ErrorCode::kTimedOut) || steady_now() < end || end == deadline ||
        request.abandoned()) {
      return synced;
    }
  }
}

}  // namespace xlfs
