#include "peersync/iam/minio_policy.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/api/bucket_settings.h"
#include "engine/base/time_format.h"

namespace xlfs::iam {
namespace {

// The actions that MinIO knows, by the resource that they take.
constexpr std::string_view kBucketActions =
    "CreateBucket DeleteBucket DeleteBucketPolicy ForceDeleteBucket GetBucketLocation "
    "GetBucketNotification GetBucketObjectLockConfiguration GetBucketPolicy GetBucketPolicyStatus "
    "GetBucketTagging GetBucketVersioning GetEncryptionConfiguration GetLifecycleConfiguration "
    "GetReplicationConfiguration HeadBucket ListAllMyBuckets ListBucket ListBucketMultipartUploads "
    "ListBucketVersions ListenBucketNotification ListenNotification PutBucketNotification "
    "PutBucketObjectLockConfiguration PutBucketPolicy PutBucketTagging PutBucketVersioning "
    "PutEncryptionConfiguration PutLifecycleConfiguration PutReplicationConfiguration";
constexpr std::string_view kObjectActions =
    "AbortMultipartUpload BypassGovernanceRetention DeleteObject DeleteObjectTagging "
    "DeleteObjectVersion DeleteObjectVersionTagging GetObject GetObjectAttributes "
    "GetObjectLegalHold GetObjectRetention GetObjectTagging GetObjectVersion "
    "GetObjectVersionAttributes GetObjectVersionTagging ListMultipartUploadParts PutObject "
    "PutObjectLegalHold PutObjectRetention PutObjectTagging PutObjectVersionTagging "
    "ReplicateDelete ReplicateObject ReplicateTags RestoreObject "
    "GetObjectVersionForReplication PutObjectFanOut ResetBucketReplicationState";

// The start of a condition key, and the actions that MinIO lets it go with.
constexpr auto kKeyActions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"s3:prefix", "ListBucket ListBucketVersions"},
    {"s3:delimiter", "ListBucket ListBucketVersions"},
    {"s3:max-keys", "ListBucket ListBucketVersions"},
    {"s3:ExistingObjectTag/", "GetObject GetObjectTagging PutObjectTagging DeleteObjectTagging"},
    {"s3:RequestObjectTag", "PutObject PutObjectTagging"},
    {"s3:object-lock-mode", "PutObject PutObjectRetention"},
    {"s3:object-lock-legal-hold", "PutObject PutObjectLegalHold"},
    {"s3:x-amz-storage-class", "PutObject"},
    {"s3:x-amz-server-side-encryption", "PutObject"},
    {"s3:versionid", "GetObjectVersion DeleteObjectVersion"},
});

bool is_among(std::string_view action, std::string_view names) {
  const auto listed = split(names, ' ');
  return action.starts_with("s3:") && contains(listed, action.substr(3));
}

bool takes_comparison(const Condition& condition) {
  const auto& [name, key, values] = condition;
  if (name.ends_with("IfExists") || name == "BinaryEquals") return false;
  if (name.find("String") != std::string::npos) {
    return !key.starts_with("s3:x-amz-server") || values == std::vector<std::string>{"AES256"};
  }
  if (name.starts_with("For")) return false;
  if (name.ends_with("IpAddress")) return key == "aws:SourceIp";
  if (values.size() != 1) return false;
  if (name.starts_with("Date")) return parse_rfc3339(values[0]) && values[0].size() >= 20;
  if (name.starts_with("Numeric")) return parse_integer<int64_t>(values[0]).has_value();
  return (values[0] == "true" || values[0] == "false") &&
         (name == "Null" || key == "aws:SecureTransport");
}

bool takes(const Condition& condition, std::string_view action) {
  const std::string& key = condition.key;
  if (!takes_comparison(condition)) return false;
  if (key.starts_with("aws:")) return key != "aws:groups" || action.starts_with("s3:");
  if (!action.starts_with("s3:")) return false;
  return key == "s3:authType" || key.starts_with("s3:signature") ||
         std::ranges::any_of(kKeyActions, [&](const auto& entry) {
           return key.starts_with(entry.first) &&
                  (action == "s3:*" || is_among(action, entry.second));
         });
}

// The statement's actions, with S3's wildcards expanded. "s3:*" and other services' are kept.
std::vector<std::string> actions_of(const Statement& statement) {
  const Selection& listed = statement.actions;
  const auto& [patterns, inverted] = listed;
  std::vector<std::string> actions;
  if (!inverted && listed.lists("s3:*")) {
    actions.emplace_back("s3:*");
  } else {
    const std::string all = concat(kBucketActions, ' ', kObjectActions);
    for (const std::string_view name : split(all, ' ')) {
      if (listed.lists(concat("s3:", name)) != inverted) actions.push_back(concat("s3:", name));
    }
  }
  for (const std::string& pattern : patterns) {
    const bool is_own = pattern.starts_with("admin:Xlfs") || pattern.starts_with("admin:Tables");
    if (!inverted && !is_own &&
        (pattern.starts_with("admin:") || pattern.starts_with("kms:") ||
         pattern.starts_with("sts:"))) {
      actions.push_back(pattern);
    }
  }
  const auto& resources = statement.resources.patterns;
  const bool is_total = !inverted && !statement.resources.inverted && contains(resources, "*");
  if ((inverted ? !listed.lists("admin:*") : listed.lists("")) && (!statement.allows || is_total))
    actions.emplace_back("admin:*");
  return actions;
}

// In a bucket's policy, MinIO needs a bucket resource for a bucket action, and an object resource
// for an object action. Gives false if the statement cannot be made to fit.
bool fit_to_bucket(Statement& statement, std::string_view action, std::string_view bucket) {
  if (!action.starts_with("s3:") ||
      (statement.allows && (statement.resources.inverted || statement.principals.inverted)))
    return false;
  const std::string arn = concat(kS3Arn, bucket);
  if (statement.principals.inverted) statement.principals = {{"*"}};
  if (statement.resources.inverted) statement.resources = {{arn, arn + "/*"}};
  std::vector<std::string>& patterns = statement.resources.patterns;
  const auto any = [&patterns](const auto& test) { return std::ranges::any_of(patterns, test); };
  if (is_among(action, kBucketActions)) {
    if (any([](const std::string& pattern) { return pattern.find('/') == std::string::npos; }))
      return true;
    if (!any([&](const std::string& pattern) { return matches_wildcard(pattern, arn + '/'); }))
      return false;
    patterns.push_back(arn);
    return true;
  }
  if (any([](const std::string& pattern) {
        return pattern.find_first_of("/*") != std::string::npos;
      }))
    return true;
  // A denial of "s3:*" on the bucket alone is widened to its objects, rather than lost.
  if (!statement.allows && action == "s3:*") patterns.push_back(arn + "/*");
  return !statement.allows && action == "s3:*";
}

// The statement as MinIO can take it for one action, with no actions listed. If MinIO cannot read a
// condition, an Allow is dropped, and a Deny loses that condition.
std::optional<Statement> narrowed(Statement statement, std::string_view action,
                                  std::string_view bucket) {
  statement.actions = {};
  const size_t dropped = std::erase_if(
      statement.conditions, [&](const Condition& condition) { return !takes(condition, action); });
  if (dropped > 0 && statement.allows) return std::nullopt;
  if (bucket.empty()) {
    // In an identity's policy MinIO ignores the principals, and so would apply it to all holders.
    const Selection named = std::exchange(statement.principals, {});
    const bool is_for_all =
        named.patterns.empty() || (!named.inverted && contains(named.patterns, "*"));
    if (statement.allows && !is_for_all) return std::nullopt;
  }
  std::vector<std::string>& patterns = statement.resources.patterns;
  std::ranges::replace(patterns, std::string("*"), concat(kS3Arn, '*'));
  std::erase_if(patterns, [&](const std::string& pattern) {
    return !pattern.starts_with(action.starts_with("kms:") ? "arn:minio:" : kS3Arn);
  });
  if (action.starts_with("s3:") && patterns.empty()) {
    if (!statement.resources.inverted) return std::nullopt;
    statement.resources = {{concat(kS3Arn, '*')}};
  }
  if (!bucket.empty() && !fit_to_bucket(statement, action, bucket)) return std::nullopt;
  return statement;
}

}  // namespace

std::string policy_for_minio(std::string_view document, std::string_view bucket) {
  const auto whole = parse_policy(document);
  if (!whole) return std::string(document);
  Policy readable{whole->id};
  for (const Statement& statement : whole->statements) {
    // MinIO wants the actions of each service in a statement of their own.
    std::map<std::string, size_t> positions;
    for (const std::string& action : actions_of(statement)) {
      const auto part = narrowed(statement, action, bucket);
      if (!part) continue;
      const std::string likeness =
          action.substr(0, action.find(':')) + format_policy({.statements = {*part}});
      const auto [position, is_new] = positions.try_emplace(likeness, readable.statements.size());
      if (is_new) readable.statements.push_back(*part);
      readable.statements[position->second].actions.patterns.push_back(action);
    }
  }
  if (readable.statements.empty() && !bucket.empty()) return "";
  // MinIO takes an empty policy for none, so allow something on a bucket that cannot exist.
  if (readable.statements.empty()) {
    readable.statements.push_back({.allows = true,
                                   .actions = {{"s3:GetBucketLocation"}},
                                   .resources = {{concat(kS3Arn, "minio")}}});
  }
  return format_policy(readable);
}

std::string value_for_minio(Kind kind, const Record& record, std::string_view name) {
  const bool is_policy = name == (kind == Kind::kPolicy ? field::kMain : field::kSessionPolicy);
  if (!is_policy || !record.has(name) || record.fields.find(name)->second.by_minio)
    return std::string(record.get(name));
  return policy_for_minio(record.get(name));
}

std::string_view bucket_policy(const BucketInfo& bucket) {
  const std::string_view whole = bucket.document(kWholePolicySetting);
  const std::string_view readable = bucket.document(settings::kPolicy);
  return !whole.empty() && policy_for_minio(whole, bucket.name) == readable ? whole : readable;
}

}  // namespace xlfs::iam
