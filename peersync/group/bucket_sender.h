#pragma once

#include "peersync/group/minio_clock.h"
#include "peersync/group/remote_site.h"

// Buckets and their settings between sites, both ways.
namespace xlfs {

constexpr std::string_view kPeerBucketPath = "/minio/xlfs/peer/v2/bucket";

// Thread-safe.
class BucketSender {
 public:
  BucketSender(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // As MetadataSender::send_bucket.
  Result<void> send(PeerClient& peer, bool is_xlfs, const std::string& name);

 private:
  Result<void> send_to_minio(PeerClient& peer, const BucketInfo& bucket);

  LocalStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  // When each peer last got settings of each bucket, by its own clock.
  std::map<std::pair<Uuid, std::string>, Timestamp> delivered_at_;
};

// Makes the bucket unless this site has removed that very one, and takes the settings that beat
// this site's.
Result<void> take_bucket(const SiteContext& site, const BucketInfo& theirs, Writer writer,
                         const Gaps& gaps = {});

// The body of PUT kPeerBucketPath.
std::string format_shared_bucket(const BucketInfo& bucket, const Gaps& gaps = {});
Gaps gaps_of_shared_bucket(std::string_view text);
Result<BucketInfo> parse_shared_bucket(std::string_view text);

// PUT /peer/bucket-ops and /peer/bucket-meta.
Result<void> take_bucket_operation(const SiteContext& site, const http::Request& request);
Result<void> take_minio_setting(const SiteContext& site, const http::Request& request,
                                std::string_view body);

}  // namespace xlfs
