#pragma once

#include <string_view>

// The names of a bucket's settings, which are their fields in .metadata.bin. Each holds the
// document that the S3 or admin API takes.
namespace xlfs::settings {

constexpr std::string_view kPolicy = "PolicyConfigJSON";
constexpr std::string_view kQuota = "QuotaConfigJSON";
constexpr std::string_view kNotification = "NotificationConfigXML";
constexpr std::string_view kLifecycle = "LifecycleConfigXML";
constexpr std::string_view kObjectLock = "ObjectLockConfigXML";
constexpr std::string_view kVersioning = "VersioningConfigXML";
constexpr std::string_view kEncryption = "EncryptionConfigXML";
constexpr std::string_view kTagging = "TaggingConfigXML";
constexpr std::string_view kReplication = "ReplicationConfigXML";
constexpr std::string_view kTargets = "BucketTargetsConfigJSON";
// If MinIO has encrypted the targets: their sealed key, as a JSON object of system metadata.
constexpr std::string_view kTargetsKey = "BucketTargetsConfigMetaJSON";

// Any name that starts with this and ends in "JSON" or "XML" is a setting of xlfs's own. MinIO
// drops such fields when it rewrites the file, so the store keeps a second copy of them.
constexpr std::string_view kOwnPrefix = "Xlfs";
// "true" while BucketInfo::is_removed.
constexpr std::string_view kRemoved = "XlfsRemovedJSON";
// The quotas of directories, users and groups. See usage.h.
constexpr std::string_view kQuotas = "XlfsQuotasJSON";

}  // namespace xlfs::settings
