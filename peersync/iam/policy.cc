#include "peersync/iam/policy.h"

#include <algorithm>

#include "peersync/protocol/api_error.h"

namespace xlfs::iam {
namespace {

constexpr ApiCode kMalformedPolicy{"MalformedPolicy", 400};

constexpr std::string_view kS3Actions =
    "AbortMultipartUpload BypassGovernanceRetention CreateBucket DeleteBucket DeleteBucketCors "
    "DeleteBucketPolicy DeleteObject DeleteObjectTagging DeleteObjectVersion "
    "DeleteObjectVersionTagging ForceDeleteBucket GetBucketAcl GetBucketCors GetBucketLocation "
    "GetBucketNotification GetBucketObjectLockConfiguration GetBucketPolicy GetBucketPolicyStatus "
    "GetBucketTagging GetBucketVersioning GetEncryptionConfiguration GetLifecycleConfiguration "
    "GetObject GetObjectAcl GetObjectAttributes GetObjectLegalHold GetObjectRetention "
    "GetObjectTagging GetObjectVersion GetObjectVersionAttributes GetObjectVersionForReplication "
    "GetObjectVersionTagging GetReplicationConfiguration HeadBucket ListAllMyBuckets ListBucket "
    "ListBucketMultipartUploads ListBucketVersions ListMultipartUploadParts "
    "ListenBucketNotification ListenNotification PutBucketAcl PutBucketCors PutBucketNotification "
    "PutBucketObjectLockConfiguration PutBucketPolicy PutBucketTagging PutBucketVersioning "
    "PutEncryptionConfiguration PutLifecycleConfiguration PutObject PutObjectAcl PutObjectFanOut "
    "PutObjectLegalHold PutObjectRetention PutObjectTagging PutObjectVersionTagging "
    "PutReplicationConfiguration ReplicateDelete ReplicateObject ReplicateTags "
    "ResetBucketReplicationState RestoreObject";

// Whether the action belongs to a service whose actions take no resource.
bool is_administrative(std::string_view action) {
  const std::string lower = to_lower(action);
  return lower.starts_with("admin:") || lower.starts_with("kms:") || lower.starts_with("sts:");
}

bool is_known(std::string_view pattern) {
  const std::string lower = to_lower(pattern);
  if (is_administrative(lower) || lower.starts_with("s3tables:")) return true;
  const auto names = split(kS3Actions, ' ');
  return std::ranges::any_of(names, [&](std::string_view name) {
    return matches_wildcard(lower, "s3:" + to_lower(name));
  });
}

Truth covers_resource(const Statement& statement, std::string_view arn, const Facts& facts) {
  const Selection& resources = statement.resources;
  if (arn.empty()) {
    // A statement about buckets grants no administration just because its actions are "*".
    const auto& actions = statement.actions.patterns;
    const bool is_meant =
        !statement.actions.inverted && std::ranges::any_of(actions, is_administrative);
    if (is_meant || resources.patterns.empty()) return Truth::kYes;
    if (statement.allows && resources.inverted) return Truth::kNo;
    if (!statement.allows) arn = kS3Arn;
  }
  if (resources.patterns.empty()) return statement.allows ? Truth::kNo : Truth::kYes;
  // As in MinIO, BUCKET/* stands for the bucket too.
  const bool is_bucket = arn.starts_with(kS3Arn) && arn.find('/') == std::string_view::npos;
  Truth found = Truth::kNo;
  for (const std::string& pattern : resources.patterns) {
    found = either(found, matches_pattern(pattern, arn, facts));
    if (is_bucket) found = either(found, matches_pattern(pattern, concat(arn, '/'), facts));
  }
  return resources.inverted ? opposite(found) : found;
}

bool covers_principal(const Statement& statement, std::string_view user) {
  const Selection& principals = statement.principals;
  if (principals.patterns.empty()) return true;
  // check() refuses such a statement, but one that is stored already would let everybody in.
  if (statement.allows && principals.inverted) return false;
  const auto names = [user](std::string_view pattern) {
    if (pattern == "*") return true;
    const size_t name = pattern.find(":user/");
    if (pattern.starts_with("arn:") && name != std::string_view::npos)
      pattern.remove_prefix(name + 6);
    return !user.empty() && matches_wildcard(pattern, user);
  };
  return std::ranges::any_of(principals.patterns, names) != principals.inverted;
}

Truth covers_rights(const Statement& statement, const Question& question) {
  const Selection& actions = statement.actions;
  // Listing an action takes rights away in a Deny, and in an Allow with NotAction.
  const bool listing_restricts = statement.allows == actions.inverted;
  Truth found = Truth::kNo;
  for (const Question::Right& right : question.rights) {
    if ((right.only_restricts && !listing_restricts) || !actions.lists(right.action)) continue;
    if (actions.inverted) return Truth::kNo;
    found = either(found, covers_resource(statement, right.arn, question.facts));
  }
  return actions.inverted ? covers_resource(statement, question.rights.front().arn, question.facts)
                          : found;
}

std::string flaw_of_resource(std::string_view pattern, std::string_view bucket) {
  if (const auto variable = unknown_variable(pattern))
    return "xlfs does not know the variable " + *variable;
  if (!bucket.empty()) {
    const std::string_view named = pattern.substr(0, pattern.find('/'));
    if (pattern.starts_with(kS3Arn) && matches_wildcard(named, concat(kS3Arn, bucket))) return "";
    return concat("the resource ", pattern, " is not in ", kS3Arn, bucket);
  }
  const auto names_something = [pattern](std::string_view prefix) {
    return pattern.starts_with(prefix) && pattern.size() > prefix.size();
  };
  if (pattern == "*" || names_something(kS3Arn) || names_something(kTablesArn) ||
      names_something("arn:minio:"))
    return "";
  return concat("the resource ", pattern, " must be like ", kS3Arn, "BUCKET/KEY");
}

std::string flaw_of(const Statement& statement, std::string_view bucket) {
  if (!bucket.empty() && statement.principals.patterns.empty()) return "it needs a Principal";
  if (statement.allows && statement.principals.inverted) {
    return "Allow with NotPrincipal would let in everybody else, even without credentials; name "
           "those who are allowed in Principal";
  }
  for (const std::string& action : statement.actions.patterns) {
    if (!is_known(action)) return "xlfs does not know the action " + action;
    if (!is_administrative(action)) {
      if (statement.resources.patterns.empty()) return action + " needs a Resource";
    } else if (!bucket.empty()) {
      return "a bucket's policy cannot hold " + action;
    }
  }
  for (const std::string& pattern : statement.resources.patterns) {
    if (std::string flaw = flaw_of_resource(pattern, bucket); !flaw.empty()) return flaw;
  }
  for (const Condition& condition : statement.conditions) {
    if (std::string flaw = condition.flaw(); !flaw.empty()) return flaw;
  }
  return "";
}

// A policy that allows these actions, with one statement for each piece between semicolons.
std::string allowing(std::string_view statements) {
  Policy policy;
  for (const std::string_view actions : split(statements, ';')) {
    Statement& statement = policy.statements.emplace_back(Statement{.allows = true});
    for (const std::string_view action : split(actions, ' '))
      statement.actions.patterns.emplace_back(action);
    if (actions == "admin:*" || actions == "kms:*") continue;
    statement.resources.patterns = {concat(actions == "s3tables:*" ? kTablesArn : kS3Arn, '*')};
  }
  return format_policy(policy);
}

}  // namespace

bool Selection::lists(std::string_view action) const {
  const std::string lower = to_lower(action);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return matches_wildcard(to_lower(pattern), lower);
  });
}

Verdict Policy::judge(const Question& question) const {
  Verdict verdict = Verdict::kUnmentioned;
  for (const Statement& statement : statements) {
    if (!covers_principal(statement, question.user)) continue;
    Truth applies = covers_rights(statement, question);
    for (const Condition& condition : statement.conditions) {
      if (applies != Truth::kNo) applies = both(applies, condition.holds(question.facts));
    }
    if (!statement.allows && applies != Truth::kNo) return Verdict::kDenied;
    if (applies == Truth::kYes) verdict = Verdict::kAllowed;
  }
  return verdict;
}

Result<void> Policy::check(std::string_view bucket) const {
  if (statements.empty()) return api_error(kMalformedPolicy, "the policy has no Statement");
  for (size_t i = 0; i < statements.size(); ++i) {
    if (const std::string flaw = flaw_of(statements[i], bucket); !flaw.empty()) {
      return api_error(kMalformedPolicy, "statement ", i + 1, ": ", printable(flaw));
    }
  }
  return {};
}

std::shared_ptr<const Policy> compile_policy(std::string_view document) {
  if (document.empty()) return nullptr;
  auto policy = parse_policy(document);
  return std::make_shared<const Policy>(policy ? policy.take()
                                               : Policy{.statements = {{.actions = {{"*"}}}}});
}

std::string canonical_policy(std::string_view document) {
  const auto policy = parse_policy(document);
  return policy ? format_policy(*policy) : std::string(document);
}

std::string canonical_action(std::string_view action) {
  const std::string lower = to_lower(action);
  if (!lower.starts_with("s3:")) return std::string(action);
  for (const std::string_view name : split(kS3Actions, ' ')) {
    if (name.size() + 3 == lower.size() && lower.ends_with(to_lower(name)))
      return concat("s3:", name);
  }
  return concat("s3:", action.substr(3));
}

std::map<std::string, std::string, std::less<>> built_in_policies(Edition edition) {
  return {
      {"consoleAdmin", allowing(edition == Edition::kXlfs ? "admin:*;kms:*;s3:*;s3tables:*"
                                                          : "admin:*;kms:*;s3:*")},
      {"diagnostics",
       allowing("admin:BandwidthMonitor admin:ConsoleLog admin:OBDInfo admin:Profiling "
                "admin:Prometheus admin:ServerInfo admin:ServerTrace admin:TopLocksInfo")},
      {"readonly", allowing("s3:GetBucketLocation s3:GetObject")},
      {"readwrite", allowing("s3:*")},
      {"writeonly", allowing("s3:PutObject")},
  };
}

}  // namespace xlfs::iam
