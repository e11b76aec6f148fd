#include "catalog/rest/vending.h"

#include "catalog/rest/permissions.h"
#include "peersync/auth/authenticate.h"
#include "peersync/auth/tokens.h"
#include "peersync/iam/policy.h"

namespace xlfs::catalog {
namespace {

constexpr std::string_view kDelegationHeader = "X-Iceberg-Access-Delegation";

// A policy's pattern for all that starts with `prefix`, which is plain text.
std::string pattern_below(std::string_view prefix) {
  std::string pattern;
  for (const char c : prefix)
    pattern += c == '*' || c == '?' || c == '$' ? concat("${", c, '}') : concat(c);
  return pattern + '*';
}

std::string policy_for(const std::string& bucket, const Entry& table, bool may_write) {
  iam::Statement files{.allows = true, .actions = {{"s3:GetObject"}}};
  if (may_write) {
    files.actions = {{"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload",
                      "s3:ListMultipartUploadParts"}};
  }
  iam::Condition in_table{"StringLike", "s3:prefix"};
  for (const std::string& directory : table.directories()) {
    files.resources.patterns.push_back(concat(iam::kS3Arn, bucket, '/', pattern_below(directory)));
    in_table.values.push_back(pattern_below(directory));
  }
  const iam::Statement listing{.allows = true,
                               .actions = {{"s3:ListBucket"}},
                               .resources = {{concat(iam::kS3Arn, bucket)}},
                               .conditions = {in_table}};
  // Another table may have a directory in one of these, now or later. The nil id is that of a
  // staged table.
  const auto arn_of = [&bucket](const Uuid& uuid) {
    return access_to(bucket, {.kind = Kind::kTable, .uuid = uuid}).arn;
  };
  const iam::Statement other_tables{.actions = {{"s3tables:*"}},
                                    .resources = {{arn_of(table.uuid), arn_of(Uuid())}, true}};
  return iam::format_policy({.statements = {files, listing, other_tables}});
}

}  // namespace

std::string site_url(const http::Request& request) {
  // A client that forges this header misleads only itself.
  const bool is_secure = request.is_secure || request.headers.get("X-Forwarded-Proto") == "https";
  return concat(is_secure ? "https://" : "http://", request.headers.get("Host"));
}

Metadata storage_properties(const http::Request& request) {
  return {{"s3.endpoint", site_url(request)},
          {"s3.path-style-access", "true"},
          {"s3.region", "us-east-1"},
          {"client.region", "us-east-1"}};
}

bool wants_credentials(const Call& call) {
  if (call.caller.token_secret.empty()) return false;
  const bool asks =
      call.header(kDelegationHeader).find("vended-credentials") != std::string_view::npos;
  if (authorization_by("bearer", call.request))
    return asks || !call.request.headers.has(kDelegationHeader);
  // A client that signs has S3 keys. PyIceberg asks without being told to, and would then drop
  // those keys for credentials that reach less and that it never renews.
  return asks && !call.header("User-Agent").starts_with("PyIceberg");
}

Result<Metadata> vend_credentials(const Call& call, const Warehouse& warehouse, const Entry& table,
                                  bool may_write) {
  const Context& context = warehouse.context();
  const std::string policy =
      policy_for(warehouse.name(), table, may_write && context.role == Role::kPrimary);
  const Timestamp until = context.clock.now() + context.settings().token_lifetime;
  const TemporaryCredentials made = XLFS_TRY(issue_credentials(call.caller, until, policy));
  Metadata properties = storage_properties(call.request);
  properties["s3.access-key-id"] = made.keys.access_key;
  properties["s3.secret-access-key"] = made.keys.secret_key;
  properties["s3.session-token"] = made.session_token.text;
  properties["s3.session-token-expires-at-ms"] =
      concat(unix_ns(made.session_token.expires) / 1'000'000);
  return properties;
}

}  // namespace xlfs::catalog
