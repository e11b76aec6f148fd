#include "peersync/iam/policy_directory.h"

#include <array>

#include "engine/api/bucket_settings.h"
#include "engine/base/time_format.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/iam/request_facts.h"

namespace xlfs::iam {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

// An action, and its twin for versions.
constexpr auto kTwins = std::to_array<Pair>({
    {"s3:GetObject", "s3:GetObjectVersion"},
    {"s3:GetObjectAttributes", "s3:GetObjectVersionAttributes"},
    {"s3:GetObjectTagging", "s3:GetObjectVersionTagging"},
    {"s3:PutObjectTagging", "s3:PutObjectVersionTagging"},
    {"s3:DeleteObjectTagging", "s3:DeleteObjectVersionTagging"},
    {"s3:DeleteObject", "s3:DeleteObjectVersion"},
    {"s3:ListBucket", "s3:ListBucketVersions"},
});

// An action on a warehouse's objects, and the one on their table that implies it.
constexpr auto kImplied = std::to_array<Pair>({
    {"s3:GetObject", "s3tables:GetTableData"},
    {"s3:ListMultipartUploadParts", "s3tables:GetTableData"},
    {"s3:PutObject", "s3tables:PutTableData"},
    {"s3:AbortMultipartUpload", "s3tables:PutTableData"},
    {"s3:ListBucket", "s3tables:PutTableData"},
    {"s3:DeleteObject", "s3tables:DeleteTable"},
});

std::string arn_of(const Access& access) {
  if (!access.arn.empty() || !access.action.starts_with("s3:")) return access.arn;
  return concat(kS3Arn, access.bucket, access.key.empty() ? "" : "/", access.key);
}

bool is_enabled(const Record& record) {
  return record.exists() && !record.has(field::kDisabled);
}

// Tokens are signed with this too, so that they stay ended once their parent has been disabled or
// removed, even if it comes back with the same secret key. Every site has the same stamps.
std::string last_changes_of(const Record& record, std::string_view secret_field) {
  return concat('\n', unix_ns(record.stamp_of(secret_field)), ' ',
                unix_ns(record.stamp_of(field::kDisabled)));
}

}  // namespace

std::optional<Caller> PolicyDirectory::find(std::string_view access_key) const {
  const auto roll = registry_.read();
  Caller caller{Caller::Kind::kAccount, {std::string(access_key)}, std::string(access_key)};
  Rights rights;
  const Record* user = &roll->find({Kind::kUser, caller.user});
  caller.credentials.secret_key = user->get(field::kMain);
  caller.token_secret = caller.credentials.secret_key + last_changes_of(*user, field::kMain);
  if (!user->exists()) {
    const Record& account = roll->find({Kind::kServiceAccount, caller.user});
    const auto expires = parse_rfc3339(account.get(field::kExpires));
    if (!is_enabled(account) || !account.has(field::kSecret) ||
        (expires && *expires <= clock_.now()))
      return std::nullopt;
    rights = {.is_derived = true, .belongs_to_root = account.has(field::kOfRoot)};
    if (account.policy) rights.limits = {account.policy};
    caller.expires = expires;
    caller.credentials.secret_key = account.get(field::kSecret);
    caller.user = rights.belongs_to_root ? registry_.root() : account.get(field::kMain);
    user = &roll->find({Kind::kUser, caller.user});
    caller.token_secret =
        concat(caller.credentials.secret_key, last_changes_of(account, field::kSecret), '\n',
               unix_ns(user->stamp_of(field::kDisabled)));
  }
  if (!rights.belongs_to_root) {
    if (!is_enabled(*user)) return std::nullopt;
    rights.policies = roll->policies_of(caller.user);
    rights.groups = roll->dependents(Kind::kGroup, caller.user);
  }
  caller.rights = std::make_shared<const Rights>(std::move(rights));
  return caller;
}

std::shared_ptr<const Rights> PolicyDirectory::limit(const Caller& parent,
                                                     std::span<const std::string> policies) const {
  Rights rights = parent.rights ? *parent.rights
                                : Rights{.belongs_to_root = parent.kind == Caller::Kind::kRoot};
  rights.is_derived = true;
  for (const std::string& document : policies) {
    if (auto policy = compile_policy(document)) rights.limits.push_back(std::move(policy));
  }
  return std::make_shared<const Rights>(std::move(rights));
}

std::shared_ptr<const Policy> PolicyDirectory::policy_of(std::string_view bucket) const {
  if (bucket.empty()) return nullptr;
  const auto info = store_.bucket(bucket);
  const std::string document =
      info ? concat(info->document(settings::kPolicy), info->document(kWholePolicySetting)) : "";
  const std::lock_guard lock(mutex_);
  if (document.empty()) {
    by_bucket_.erase(std::string(bucket));
    return nullptr;
  }
  Parsed& parsed = by_bucket_[info->name];
  if (parsed.document != document) parsed = {document, compile_policy(bucket_policy(*info))};
  return parsed.policy;
}

std::vector<Question::Right> PolicyDirectory::rights_for(Access& access,
                                                         const http::Request& request) const {
  const std::string arn = arn_of(access);
  std::vector<Question::Right> rights{{std::string(access.action), arn}};
  for (const auto& [plain, twin] : kTwins) {
    if (access.action != twin &&
        (access.action != plain || access.version_id.empty() || access.key.empty()))
      continue;
    // Denying the plain action denies its twin too, but allowing it allows no more than itself.
    rights = {{std::string(twin), arn}, {std::string(plain), arn, true}};
  }
  constexpr std::string_view kWarehouse = "Warehouse";
  if (const size_t at = access.action.find(kWarehouse); at != std::string_view::npos) {
    rights.push_back(
        {std::string(access.action).replace(at, kWarehouse.size(), "TableBucket"), arn});
  }
  for (const auto& [implied, by] : kImplied) {
    if (!table_lookup_ || rights.front().action != implied) continue;
    const std::string_view key = access.key.empty() ? request.parameter("prefix") : access.key;
    // Without the slash a prefix would reach into other tables.
    if (key.find('/') == std::string_view::npos) continue;
    std::vector<TableResource> tables = table_lookup_(access.bucket, key);
    for (TableResource& table : tables) {
      rights.push_back({std::string(by), std::move(table.arn), !table.implies_access});
      if (table.implies_access || tables.size() == 1) access.conditions.merge(table.conditions);
    }
  }
  return rights;
}

Verdict PolicyDirectory::judge(const Caller& caller, const Access& access,
                               const http::Request& request) const {
  static const Rights kNone;
  const Rights& rights = caller.rights ? *caller.rights : kNone;
  if (access.action == kSelfService) {
    return rights.belongs_to_root || !rights.policies.empty() ? Verdict::kAllowed
                                                              : Verdict::kDenied;
  }
  Access asked = access;
  const Question question{
      rights_for(asked, request), caller.user,
      RequestFacts{request, caller, rights.groups, asked, store_, clock_.now()}};
  Verdict verdict = rights.belongs_to_root ? Verdict::kAllowed : Verdict::kUnmentioned;
  for (const auto& policy : rights.policies) verdict = combine(verdict, policy->judge(question));
  if (!rights.belongs_to_root && access.action.starts_with("s3:")) {
    // The policy that was lost may have been a denial.
    const auto bucket = access.bucket.empty() ? BucketInfo() : store_.bucket(access.bucket);
    if (bucket && bucket->has_lost_settings) return Verdict::kDenied;
    if (const auto policy = policy_of(access.bucket))
      verdict = combine(verdict, policy->judge(question));
  }
  for (const auto& policy : rights.limits) {
    if (policy->judge(question) != Verdict::kAllowed) return Verdict::kDenied;
  }
  return verdict;
}

}  // namespace xlfs::iam
