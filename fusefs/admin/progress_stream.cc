#include "fusefs/admin/progress_stream.h"

#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr auto kProgressInterval = 250ms;
constexpr size_t kChunkBytes = 64 * kKiB;

}  // namespace

http::Response ProgressStream::reply(const http::Request& request, Work work) {
  http::Response response;
  response.headers.set("Content-Type", "application/x-ndjson");
  response.stream = [&request, work = std::move(work)](const http::Sink& sink) {
    ProgressStream stream(request, sink);
    if (const Result<Json> result = work(stream)) {
      stream.add("result", with_format_version(*result));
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
