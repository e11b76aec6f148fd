#include "peersync/remote/notices.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "peersync/http/syntax.h"
#include "peersync/remote/listing.h"

namespace xlfs::remote {
namespace {

// A notice expires after this. By then a store refuses any request that its host had under way.
constexpr std::chrono::minutes kNoticeLifetime(30);
constexpr std::chrono::seconds kNoticePatience(5);
// This field identifies the notice's owner.
constexpr std::string_view kTokenField = "X-Amz-Meta-Xlfs-Token";

std::string notice_key(std::string_view key) {
  return concat(scratch_prefix_for(key), "removing-", to_hex(sha256(key).substr(0, 16)));
}

// Where a store cannot keep two hosts from making one key, each has a key of its own.
std::string key_of(const Leftover& notice) {
  const bool is_own = notice.kind == Leftover::Kind::kOwnNotice;
  return concat(notice_key(notice.key), is_own ? "-" : "", is_own ? notice.name : "");
}

Error held_elsewhere(std::string_view bucket, std::string_view key) {
  return Error(ErrorCode::kBusy, "another host is changing ", bucket, '/', key,
               "; if it has crashed, mount there again or wait 30 minutes");
}

}  // namespace

Error needs_versioning(std::string_view bucket, std::string_view why) {
  return Error(ErrorCode::kNotPermitted, "files in ", bucket,
               " cannot be changed or removed safely, since ", why,
               "; turn versioning on with `mc version enable ALIAS/", bucket, "`");
}

Result<Leftover> Notices::post(const std::string& bucket, const std::string& key,
                               const Abilities& store) {
  const bool can_exclude = store.on_put == Abilities::Condition::kHonoured;
  Leftover notice{can_exclude ? Leftover::Kind::kNotice : Leftover::Kind::kOwnNotice, bucket, key,
                  Uuid::random().str()};
  XLFS_TRY(notice.save(state_));
  const Result<void> posted = can_exclude ? post_exclusively(notice) : post_and_compare(notice);
  if (posted.is(ErrorCode::kAccessDenied))
    return needs_versioning(bucket, concat("this account may not use ", scratch_prefix_for(key)));
  XLFS_TRY(posted);
  return notice;
}

Result<void> Notices::post_exclusively(const Leftover& notice) {
  S3Request request{.method = "PUT", .bucket = notice.bucket, .key = key_of(notice)};
  request.headers.set("If-None-Match", "*");
  request.headers.set(kTokenField, notice.name);
  for (;;) {
    const auto posted = client_.call(request);
    if (posted) return {};
    if (!posted.is(ErrorCode::kPreconditionFailed)) return posted.error();
    // The notice that is in the way may be this one, if the answer to an attempt was lost.
    XLFS_TRY(remove_if_own(notice));
    XLFS_TRY(wait_until_gone(notice.bucket, notice.key));
  }
}

// Of two hosts that post at once, at least one sees the other's notice, and steps back.
Result<void> Notices::post_and_compare(const Leftover& notice) {
  S3Request request{.method = "PUT", .bucket = notice.bucket, .key = key_of(notice)};
  request.headers.set(kTokenField, notice.name);
  for (const SteadyTime end = steady_now() + kNoticePatience; steady_now() < end;) {
    XLFS_TRY(client_.call(request));
    if (!XLFS_TRY(has_rival(notice))) return {};
    XLFS_TRY(client_.call({.method = "DELETE", .bucket = notice.bucket, .key = request.key}));
    XLFS_TRY(pause_for(std::chrono::milliseconds(10 + random_u64() % 200)));
  }
  return held_elsewhere(notice.bucket, notice.key);
}

Result<bool> Notices::has_rival(const Leftover& notice) {
  const std::string prefix = notice_key(notice.key);
  const http::ClientResponse reply = XLFS_TRY(client_.call(listing_request(notice.bucket, prefix)));
  const auto now = http::parse_date(reply.headers.get("Date"));
  bool is_listed = false;
  for (const auto& [rest, object] : XLFS_TRY(parse_listing(reply.body, prefix)).entries) {
    const std::string key = prefix + rest;
    is_listed = is_listed || key == key_of(notice);
    if (key == key_of(notice) || !object) continue;
    if (now <= object->modified + kNoticeLifetime) return true;
    XLFS_TRY(client_.call({.method = "DELETE", .bucket = notice.bucket, .key = key}));
  }
  if (is_listed) return false;
  return needs_versioning(notice.bucket, "the store ignores conditions, and lists new keys late");
}

Result<void> Notices::remove_if_own(const Leftover& notice) {
  S3Request request{.method = "HEAD", .bucket = notice.bucket, .key = key_of(notice)};
  const auto found = client_.call(request);
  if (!found && is_outage(found.error())) return found.error();
  if (!found || found->headers.get(kTokenField) != notice.name) return {};
  request.method = "DELETE";
  XLFS_TRY(client_.call(request));
  return {};
}

Result<void> Notices::withdraw(const Leftover& notice, bool is_posted) {
  if (is_posted) {
    // A repeated DELETE could remove a notice that another host has posted since.
    XLFS_TRY(client_.call({.method = "DELETE",
                           .bucket = notice.bucket,
                           .key = key_of(notice),
                           .repeats = notice.kind == Leftover::Kind::kOwnNotice}));
  } else {
    XLFS_TRY(remove_if_own(notice));
  }
  notice.forget(state_);
  return {};
}

Result<void> Notices::wait_until_gone(const std::string& bucket, const std::string& key) {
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
    if (steady_now() > end) return held_elsewhere(bucket, key);
    XLFS_TRY(pause_for(kInterruptionPoll));
  }
}

}  // namespace xlfs::remote
