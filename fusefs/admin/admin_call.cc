#include "fusefs/admin/admin_call.h"

#include "engine/base/time_format.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr auto kProgressInterval = 250ms;
constexpr size_t kChunkBytes = 64 * kKiB;

Json document(const Json& fields) {
  Json whole = {{"format_version", kJsonFormatVersion}};
  whole.update(fields);
  return whole;
}

}  // namespace

Result<bool> flag(const http::Request& request, std::string_view name) {
  const std::string_view value = request.parameter(name);
  if (value == "true" || value == "false" || !request.query.contains(name)) return value == "true";
  return invalid(name, " must be true or false");
}

Result<std::optional<SteadyTime>> deadline_of(const http::Request& request) {
  if (!request.query.contains("timeout")) return std::nullopt;
  return steady_now() + XLFS_TRY(parse_duration(request.parameter("timeout")));
}

Json or_null(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

Json or_null(const std::optional<Timestamp>& time) {
  return time ? Json(format_rfc3339(*time)) : Json();
}

Json or_null(const std::optional<double>& number) {
  return number ? Json(*number) : Json();
}

Json seconds_of(const std::optional<std::chrono::nanoseconds>& time) {
  return time ? Json(std::chrono::duration<double>(*time).count()) : Json();
}

Json unsettled_fields(const VolumeStatus& volume) {
  return {{"files", volume.unsettled_files},
          {"bytes", volume.unsettled_bytes},
          {"oldest", or_null(volume.oldest_unsettled)},
          {"error", or_null(volume.settle_error)}};
}

http::Response reply_with(const Json& fields) {
  return json_response(to_text(document(fields)));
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

Result<KeyScope> locate(const SiteParts& parts, const http::Request& request,
                        std::string_view parameter) {
  return parts.volume.locate(XLFS_TRY(required(request, parameter)));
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

http::Response ProgressStream::reply(const http::Request& request, Work work) {
  http::Response response;
  response.headers.set("Content-Type", "application/x-ndjson");
  response.stream = [&request, work = std::move(work)](const http::Sink& sink) {
    ProgressStream stream(request, sink);
    if (const Result<Json> result = work(stream)) {
      stream.add("result", document(*result));
    } else {
      stream.add("error", describe(result.error()).message);
    }
    return stream.flush();
  };
  return response;
}

void ProgressStream::progress(const std::function<Json()>& describe) {
  if (steady_now() < next_progress_) return;
  next_progress_ = steady_now() + kProgressInterval;
  add("progress", describe());
  if (!flush()) broken_ = true;
}

bool ProgressStream::item(const Json& entry) {
  add("item", entry);
  if (unsent_.size() >= kChunkBytes && (!flush() || abandoned())) broken_ = true;
  return !broken_;
}

Result<void> ProgressStream::go_on() const {
  return abandoned() ? Error(ErrorCode::kUnavailable, "the command was interrupted; run it again")
                     : Result<void>();
}

void ProgressStream::add(const char* kind, const Json& value) {
  unsent_ += concat("{\"", kind, "\":", to_text(value), "}\n");
}

Result<void> ProgressStream::flush() {
  if (broken_) return Error(ErrorCode::kUnavailable, "the caller has gone");
  return sink_(std::exchange(unsent_, {}));
}

}  // namespace xlfs
