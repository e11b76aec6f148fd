#include "peersync/group/minio_clock.h"

#include <algorithm>

#include "peersync/auth/sigv4.h"

namespace xlfs {
namespace {

// HTTP's dates are cut to whole seconds.
constexpr std::chrono::seconds kResolution(1);
constexpr std::chrono::seconds kFreshFor(3);

}  // namespace

Timestamp time_after_reply(const http::ClientResponse& reply, Timestamp now) {
  return http::parse_date(reply.headers.get("date")).value_or(now) + kResolution;
}

Timestamp date_for_minio(Timestamp stamp, Timestamp now, Timestamp minio_now,
                         Timestamp delivered_at) {
  return std::max(stamp + std::max(minio_now - now, Timestamp::duration()), delivered_at);
}

bool is_fresh_from_minio(const http::Request& request, Timestamp updated_at) {
  const auto sent_at = sigv4::parse_time(request.headers.get("x-amz-date"));
  return sent_at && updated_at > *sent_at - kFreshFor && updated_at < *sent_at + kFreshFor;
}

}  // namespace xlfs
