#include "peersync/remote/removal_notices.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "peersync/http/syntax.h"

namespace xlfs::remote {
namespace {

// A notice expires after this. By then a store refuses any request that its host had under way.
constexpr std::chrono::minutes kNoticeLifetime(30);
constexpr std::chrono::seconds kNoticePatience(5);
// This field identifies the notice's owner.
constexpr std::string_view kTokenField = "X-Amz-Meta-Xlfs-Token";

std::string notice_key(std::string_view key) {
  return concat(keys::kRecordPrefix, "removing-", to_hex(sha256(key).substr(0, 16)));
}

}  // namespace

Error needs_versioning(std::string_view bucket, std::string_view why) {
  return Error(ErrorCode::kNotPermitted, "files in ", bucket,
               " cannot be changed or removed safely, since ", why,
               "; turn versioning on with `mc version enable ALIAS/", bucket, "`");
}

Result<Leftover> RemovalNotices::post(const std::string& bucket, const std::string& key) {
  Leftover notice{Leftover::Kind::kRemovalNotice, bucket, key, Uuid::random().str()};
  XLFS_TRY(notice.save(state_));
  S3Request request{.method = "PUT", .bucket = bucket, .key = notice_key(key)};
  request.headers.set("If-None-Match", "*");
  request.headers.set(kTokenField, notice.name);
  for (;;) {
    const auto posted = client_.call(request);
    if (posted) return notice;
    if (posted.is(ErrorCode::kAccessDenied)) {
      return needs_versioning(bucket,
                              concat("this account may not write to ", keys::kRecordPrefix));
    }
    if (!posted.is(ErrorCode::kPreconditionFailed)) return posted.error();
    // The notice that is in the way may be this one, if the answer to an attempt was lost.
    XLFS_TRY(remove_if_own(notice));
    XLFS_TRY(wait_until_gone(bucket, key));
  }
}

Result<void> RemovalNotices::remove_if_own(const Leftover& notice) {
  S3Request request{.method = "HEAD", .bucket = notice.bucket, .key = notice_key(notice.key)};
  const auto found = client_.call(request);
  if (!found && is_outage(found.error())) return found.error();
  if (!found || found->headers.get(kTokenField) != notice.name) return {};
  request.method = "DELETE";
  XLFS_TRY(client_.call(request));
  return {};
}

Result<void> RemovalNotices::withdraw(const Leftover& notice, bool is_posted) {
  if (is_posted) {
    // A repeated DELETE could remove a notice that another host has posted since.
    XLFS_TRY(client_.call({.method = "DELETE",
                           .bucket = notice.bucket,
                           .key = notice_key(notice.key),
                           .repeats = false}));
  } else {
    XLFS_TRY(remove_if_own(notice));
  }
  notice.forget(state_);
  return {};
}

Result<void> RemovalNotices::wait_until_gone(const std::string& bucket, const std::string& key) {
  S3Request request{.method = "HEAD", .bucket = bucket, .key = notice_key(key)};
  const SteadyTime end = steady_now() + kNoticePatience;
  for (;;) {
    const auto found = client_.call(request);
    if (found.is(ErrorCode::kNotFound)) return {};
    if (found.is(ErrorCode::kAccessDenied)) {
      return needs_versioning(bucket, concat("this account may not read ", keys::kRecordPrefix));
    }
    if (!found) return found.error();
    const auto posted_at = http::parse_date(found->headers.get("Last-Modified"));
    if (posted_at && http::parse_date(found->headers.get("Date")) > *posted_at + kNoticeLifetime) {
      XLFS_TRY(client_.call({.method = "DELETE", .bucket = bucket, .key = request.key}));
      return {};
    }
    if (steady_now() > end) {
      return Error(ErrorCode::kBusy, "another host is removing ", bucket, '/', key,
                   "; if it has crashed, mount there again or wait 30 minutes");
    }
    XLFS_TRY(pause_for(kInterruptionPoll));
  }
}

}  // namespace xlfs::remote
