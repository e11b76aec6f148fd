#pragma once

#include "engine/api/bucket_settings.h"
#include "peersync/group/documents.h"
#include "peersync/iam/registry.h"

// GET /metainfo: what a site holds besides objects. MinIO's heal and `mc admin replicate status`
// compare these.
namespace xlfs {

// A bucket setting that MinIO replicates, with its names there.
struct MinioSetting {
  std::string_view name;
  // In PUT /peer/bucket-meta.
  const char* type;
  const char* item_field;
  // In GET /metainfo.
  const char* field;
  const char* time_field;
};
inline constexpr auto kMinioSettings = std::to_array<MinioSetting>({
    {settings::kPolicy, "policy", "policy", "policy", "policyTimestamp"},
    {settings::kQuota, "quota-config", "quota", "quotaConfig", "quotaTimestamp"},
    {settings::kTagging, "tags", "tags", "tags", "tagTimestamp"},
    {settings::kObjectLock, "object-lock-config", "objectLockConfig", "objectLockConfig",
     "olockTimestamp"},
    {settings::kEncryption, "sse-config", "sseConfig", "sseConfig", "sseTimestamp"},
    {settings::kLifecycle, "lc-config", "expLCConfig", "expLCConfig", "expLCTimestamp"},
});

struct SummaryQuery {
  bool buckets = false;
  bool policies = false;
  bool users = false;
  bool groups = false;
  // If not empty, only the bucket or identity of this name is wanted.
  std::string name;
};
SummaryQuery summary_query(const http::Request& request);
http::ClientRequest summary_request(const SummaryQuery& query);

struct SiteSummary {
  std::optional<Uuid> deployment_id;
  // Whether the site exchanges lifecycle rules with MinIO.
  bool shares_lifecycle = false;
  std::vector<BucketInfo> buckets;
  // Fields without secrets or stamps. Service accounts count as users.
  std::map<iam::Subject, Metadata> identities;
};
Result<std::string> format_summary(LocalStore& store, const iam::Registry& registry,
                                   const Group& group, const SummaryQuery& query);
Result<SiteSummary> parse_summary(std::string_view text);

}  // namespace xlfs
