#include "peersync/admin/iam_routes.h"

#include <array>

#include "engine/api/bucket_settings.h"
#include "peersync/group/documents.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/replication/replicator.h"

namespace xlfs::iam {
namespace {

constexpr ApiCode kNoSuchBucketPolicy{"NoSuchBucketPolicy", 404, ErrorCode::kNotFound};
constexpr ApiCode kInvalidAccessKey{"XMinioAdminInvalidAccessKey", 400};
constexpr ApiCode kInvalidSecretKey{"XMinioAdminInvalidSecretKey", 400};
constexpr size_t kMinAccessKeyBytes = 3;
constexpr size_t kMinSecretBytes = 8;
constexpr size_t kMaxSecretBytes = 1024;
// MinIO's limit, so that a MinIO peer accepts every service account.
constexpr size_t kMaxSessionPolicyBytes = 4 * kKiB;
// S3's limit.
constexpr size_t kMaxBucketPolicyBytes = 20 * kKiB;

// Stores the policy of a PUT, or removes the policy for a DELETE. Gives the batch that did so.
Result<BatchId> set_bucket_policy(SiteStore& store, const Clock& clock, const Call& call) {
  XLFS_TRY(store.bucket(call.bucket));
  std::string document;
  if (call.request.method == "PUT") {
    const Policy policy = XLFS_TRY(parse_policy(call.body));
    XLFS_TRY(policy.check(call.bucket));
    document = format_policy(policy);
  }
  if (document.size() > kMaxBucketPolicyBytes) {
    return api_error({"PolicyTooLarge", 400},
                     "a bucket's policy may be up to 20 KiB, less its blanks");
  }
  const std::string readable = policy_for_minio(document, call.bucket);
  if (readable == document) document.clear();
  const auto setting = [&](std::string_view name, const std::string& value) {
    return SetBucketSetting{call.bucket, std::string(name), {value, clock.now()}};
  };
  Batch batch{
      .operations = {setting(settings::kPolicy, readable), setting(kWholePolicySetting, document)}};
  return XLFS_TRY(store.commit(std::move(batch))).id;
}

Reply get_bucket_policy(SiteStore& store, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(store.bucket(call.bucket));
  const std::string_view document = bucket_policy(bucket);
  if (document.empty()) return api_error(kNoSuchBucketPolicy, "the bucket has no policy");
  return json_response(std::string(document));
}

}  // namespace

void add_bucket_policy_routes(Gateway& gateway, SiteStore& store, const Clock& clock,
                              Replicator& replicator) {
  constexpr auto kBucket = Route::Target::kBucket;
  const auto put = [&store, &clock, &replicator](Call& call) -> Reply {
    const BatchId batch = XLFS_TRY(set_bucket_policy(store, clock, call));
    XLFS_TRY(replicator.confirm_write(batch, call.bucket, "", call.request.abandoned));
    return http::Response{.status = 204};
  };
  gateway.add({"PUT", kBucket, "policy", "s3:PutBucketPolicy", put});
  gateway.add({"DELETE", kBucket, "policy", "s3:DeleteBucketPolicy", put});
  gateway.add({"GET", kBucket, "policy", "s3:GetBucketPolicy",
               [&store](Call& call) { return get_bucket_policy(store, call); }});
}

void add_admin_entries(Gateway& gateway, Registry& registry,
                       std::initializer_list<AdminEntry> entries) {
  for (const AdminEntry& entry : entries) {
    gateway.add({.method = entry.method,
                 .selector = concat(kAdminPrefix, entry.name),
                 .action = entry.action,
                 .handler = [&registry, handler = entry.handler](
                                Call& call) { return handler(registry, call); },
                 .sealed_request = (entry.sealing & AdminEntry::kRequest) != 0,
                 .sealed_reply = (entry.sealing & AdminEntry::kReply) != 0});
  }
}

std::vector<std::string> repeated_parameter(const Call& call, std::string_view name) {
  std::vector<std::string> values;
  for (const auto& [key, value] :
       http::parse_query(call.request.raw_query).value_or(http::Parameters())) {
    if (key == name && !value.empty()) values.push_back(value);
  }
  return values;
}

Error no_such(const Subject& subject) {
  constexpr std::array kCodes = {"XMinioAdminNoSuchPolicy", "XMinioAdminNoSuchUser",
                                 "XMinioAdminNoSuchGroup", "XMinioInvalidIAMCredentials"};
  return api_error({kCodes.at(static_cast<size_t>(subject.kind)), 404, ErrorCode::kNotFound},
                   "there is no ", word_for(subject.kind), " named ", printable(subject.name));
}

Result<void> authorize_for(const Call& call, std::string_view action, std::string_view user) {
  // A service account or temporary credentials could otherwise take all of their parent's rights.
  const bool is_self =
      call.caller.rights && !call.caller.rights->is_derived && call.caller.user == user;
  if (is_self && call.identities.judge(call.caller, {action}, call.request) != Verdict::kDenied)
    return {};
  return call.authorize(action);
}

Result<void> check_new_key(const Draft& draft, const Subject& subject, std::string_view root) {
  const std::string& key = subject.name;
  if (key.size() < kMinAccessKeyBytes || key.find('=') != std::string::npos) {
    return api_error(kInvalidAccessKey, "an access key needs at least 3 characters, and no '='");
  }
  const bool is_taken = key == root || draft.find({Kind::kUser, key}).exists() ||
                        draft.find({Kind::kServiceAccount, key}).exists();
  if (is_taken)
    return api_error(kInvalidAccessKey, "the access key ", printable(key), " is already in use");
  return {};
}

Result<void> check_secret(std::string_view secret) {
  if (secret.size() >= kMinSecretBytes && secret.size() <= kMaxSecretBytes) return {};
  return api_error(kInvalidSecretKey, "a secret key must be 8 to 1024 characters long");
}

Result<std::string> session_document(const Policy& policy) {
  XLFS_TRY(policy.check());
  std::string document = format_policy(policy);
  if (document.size() <= kMaxSessionPolicyBytes) return document;
  return invalid(
      "the policy of a service account or a session may be up to 4 KiB, less its blanks");
}

Result<bool> parse_disabled(std::string_view status) {
  if (status == "on" || status == "enabled") return false;
  if (status == "off" || status == "disabled") return true;
  return invalid("the status must be enabled or disabled");
}

Result<void> prepare_creation(Draft& draft, const Subject& subject) {
  XLFS_TRY(check_name(subject));
  for (const auto& entry : draft.find(subject).values()) draft.set(subject, entry.first, "");
  if (subject.kind != Kind::kUser) return {};
  for (const std::string& group : draft.roll().dependents(Kind::kGroup, subject.name)) {
    draft.set({Kind::kGroup, group}, concat(field::kMember, subject.name), "");
  }
  for (const std::string& account : draft.roll().dependents(Kind::kServiceAccount, subject.name)) {
    draft.remove({Kind::kServiceAccount, account});
  }
  return {};
}

}  // namespace xlfs::iam
