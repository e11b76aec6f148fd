#pragma once

#include "peersync/group/minio_clock.h"
#include "peersync/group/remote_site.h"

// Sending buckets and their settings to other sites, and taking theirs.
namespace xlfs {

constexpr std::string_view kPeerBucketPath = "/minio/xlfs/peer/v2/bucket";

// Sends one bucket at a time, with its settings, to an xlfs or a MinIO peer. Thread-safe.
class BucketSender {
 public:
  BucketSender(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // Does the work of MetadataSender::send_bucket().
  Result<void> send(PeerClient& peer, bool is_xlfs, const std::string& name);

 private:
  Result<void> send_to_minio(PeerClient& peer, const BucketInfo& bucket);

  LocalStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  // When each MinIO peer last got settings of each bucket, by that peer's clock.
  std::map<std::pair<Uuid, std::string>, Timestamp> delivered_at_;
};

// Takes a peer's bucket: makes it, unless this site has removed that very bucket, and takes the
// settings that are later than this site's.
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
