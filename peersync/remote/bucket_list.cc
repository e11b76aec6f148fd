#include "peersync/remote/bucket_list.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "peersync/auth/request_signing.h"
#include "peersync/protocol/xml.h"
#include "peersync/remote/listing.h"

namespace xlfs::remote {
namespace {

// Adds the buckets of one page. Gives the token of the next page, or "".
Result<std::string> parse_buckets(std::string_view document, std::vector<BucketInfo>& buckets) {
  const auto root = parse_xml(document, "ListAllMyBucketsResult");
  if (!root) {
    return Error(ErrorCode::kCorrupt,
                 "the answer is not S3's; check that the URL is that of the store's S3 API");
  }
  if (const XmlElement* list = root->find("Buckets")) {
    for (const XmlElement& bucket : list->children) {
      const std::string_view name = bucket.text_of("Name");
      if (name.empty() || name[0] == '.' || name != http::encode_component(name)) continue;
      buckets.push_back(
          {std::string(name), parse_rfc3339(bucket.text_of("CreationDate")).value_or(Timestamp())});
    }
  }
  return std::string(root->text_of("ContinuationToken"));
}

Result<std::vector<BucketInfo>> list_buckets(S3Client& client) {
  std::vector<BucketInfo> buckets;
  for (S3Request request;;) {
    const std::string token = XLFS_TRY(parse_buckets(XLFS_TRY(client.call(request)).body, buckets));
    if (token.empty()) break;
    if (std::exchange(request.query["continuation-token"], token) == token)
      return Error(ErrorCode::kCorrupt, "the store sent a list of buckets without end");
  }
  std::ranges::sort(buckets, {}, &BucketInfo::name);
  return buckets;
}

}  // namespace

Result<std::vector<BucketInfo>> BucketList::all() {
  if (!only_.empty()) return std::vector<BucketInfo>{{only_}};
  const SteadyTime now = steady_now();
  std::unique_lock lock(mutex_);
  if (asked_at_ >= now - freshness_ && asked_at_ > changed_at_) return buckets_;
  lock.unlock();
  std::vector<BucketInfo> buckets = XLFS_TRY(list_buckets(client_));
  lock.lock();
  buckets_ = buckets;
  asked_at_ = now;
  return buckets;
}

Result<void> BucketList::make(const std::string& name) {
  XLFS_TRY(check_bucket_name(name));
  S3Request request{.method = "PUT", .bucket = name};
  if (const std::string region = client_.region_of(name); region != sigv4::kDefaultRegion) {
    request.body =
        XmlWriter("CreateBucketConfiguration").add("LocationConstraint", region).finish();
  }
  auto reply = client_.call(request);
  forget();
  XLFS_TRY(reply);
  return {};
}

Result<void> BucketList::remove(const std::string& name) {
  auto reply = client_.call({.method = "DELETE", .bucket = name});
  // The bucket's own marker must not block its removal. It is deleted only if nothing else is left.
  if (reply.is(ErrorCode::kNotEmpty)) {
    const Listing top = XLFS_TRY(S3Lister(client_).list(name, "", {.limit = 2}));
    if (top.entries.size() == 1 && top.entries.begin()->first == keys::kRecordPrefix) {
      XLFS_TRY(client_.call(
          {.method = "DELETE", .bucket = name, .key = std::string(keys::kBucketMarker)}));
      reply = client_.call({.method = "DELETE", .bucket = name});
    }
  }
  forget();
  if (!reply.is(ErrorCode::kNoSuchBucket)) XLFS_TRY(reply);
  return {};
}

Result<void> BucketList::check(std::string_view prefix) {
  S3Request request{.bucket = only_, .waits = false};
  if (only_.empty()) {
    auto reply = client_.call(request);
    if (reply.is(ErrorCode::kAccessDenied) && reply.error().message.starts_with("HTTP")) {
      return Error(reply.error().code, "cannot list the buckets (", reply.error().message,
                   "); name one with bucket=");
    }
    std::vector<BucketInfo> unused;
    XLFS_TRY(parse_buckets(XLFS_TRY(reply).body, unused));
    return {};
  }
  request.query = listing_request(only_, prefix).query;
  request.query.insert({{"delimiter", "/"}, {"max-keys", "1"}});
  XLFS_TRY(parse_listing(XLFS_TRY(client_.call(request)).body, prefix));
  return {};
}

void BucketList::forget() {
  const std::lock_guard lock(mutex_);
  changed_at_ = steady_now();
}

Result<bool> is_versioned(S3Client& client, const std::string& bucket) {
  const auto reply = client.call({.bucket = bucket, .query = {{"versioning", ""}}});
  if (!reply && is_outage(reply.error())) return reply.error();
  const auto state = reply ? parse_xml(reply->body, "VersioningConfiguration") : reply.error();
  // MinIO can exclude some prefixes from versioning.
  return state && state->text_of("Status") == "Enabled" &&
         state->find("ExcludedPrefixes") == nullptr;
}

}  // namespace xlfs::remote
