#include "peersync/group/bucket_sender.h"

#include "peersync/group/shared_bucket.h"
#include "peersync/group/site_summary.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"
#include "peersync/replication/wire/bucket_removal.h"
#include "peersync/replication/wire/removed_buckets.h"

namespace xlfs {

Result<void> BucketSender::send(PeerClient& peer, bool is_xlfs, const std::string& name) {
  const auto bucket = bucket_without_namesake(store_, name);
  if (!bucket) return bucket.is(ErrorCode::kNoSuchBucket) ? Result<void>() : bucket.error();
  if (!bucket->document(kRemovedByPeerSetting).empty()) return {};
  if (!is_xlfs) return send_to_minio(peer, *bucket);
  std::string body = format_shared_bucket(*bucket, XLFS_TRY(read_gaps(store_, name)));
  XLFS_TRY(
      peer.call({.method = "PUT", .path = std::string(kPeerBucketPath), .body = std::move(body)}));
  return {};
}

Result<void> BucketSender::send_to_minio(PeerClient& peer, const BucketInfo& bucket) {
  XLFS_TRY(peer.make_bucket(bucket));
  const auto reply = XLFS_TRY(peer.call(summary_request({.buckets = true, .name = bucket.name})));
  const Timestamp now = clock_.now();
  const SiteSummary theirs = XLFS_TRY(parse_summary(reply.body));
  const std::pair place(peer.peer(), bucket.name);
  std::unique_lock lock(mutex_);
  const Timestamp delivered_at = delivered_at_[place];
  lock.unlock();
  Result<void> outcome;
  for (const MinioSetting& setting : kMinioSettings) {
    const BucketSetting ours = setting_of(bucket, setting.name);
    const BucketSetting its =
        theirs.buckets.empty() ? BucketSetting() : setting_of(theirs.buckets.front(), setting.name);
    if (ours.document == its.document || !bucket.settings.contains(setting.name)) continue;
    if (setting.name == settings::kLifecycle && !theirs.shares_lifecycle) continue;
    // If MinIO's setting is the later one, MinIO's heal brings it here.
    if (its.updated_at >
        date_for_minio(ours.updated_at, now, time_after_reply(reply, now), delivered_at))
      continue;
    // The dates have just been compared, so the item goes undated, which MinIO always applies.
    Json item = {{"type", setting.type}, {"bucket", bucket.name}, {"updatedAt", kZeroTime}};
    if (!ours.document.empty())
      item[setting.item_field] =
          is_json(setting) ? json_or_null(ours.document) : Json(to_base64(ours.document));
    const auto sent = peer.call(site_request("PUT", "peer/bucket-meta", dump_json(item)));
    if (!sent) {
      outcome = Error(sent.error().code, "its ", setting.type, ": ", sent.error().message);
      continue;
    }
    const std::lock_guard relock(mutex_);
    delivered_at_[place] = time_after_reply(*sent, clock_.now());
  }
  return outcome;
}

}  // namespace xlfs
