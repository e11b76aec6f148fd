#include "peersync/auth/access.h"

#include <utility>

#include "engine/api/metadata_keys.h"
#include "engine/api/object.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

using Verdict = Directory::Verdict;

bool is_for_peers(std::string_view action) {
  return action.starts_with("s3:") || action.starts_with("s3tables:") ||
         action == actions::kServerInfo || action == actions::kSiteInfo ||
         action == actions::kSiteOperation || action == "admin:TablesReplicationInfo";
}

Verdict allowed_if(bool allowed) {
  return allowed ? Verdict::kAllowed : Verdict::kDenied;
}

// The verdict that no policy can change, or kUnmentioned if the policies decide.
Verdict fixed_verdict(Caller::Kind kind, std::string_view action) {
  if (action.empty()) return Verdict::kDenied;
  if (action == actions::kProbeHealth) return Verdict::kAllowed;
  // Replicas are never forwarded, so one that a client forged would leave the sites different.
  if (action == actions::kReplicate) return allowed_if(kind == Caller::Kind::kReplicator);
  const bool needs_no_right =
      action == actions::kLearnOfMissingRoute || action == actions::kHandlerDecides;
  switch (kind) {
    case Caller::Kind::kAnonymous:
      return action.starts_with("s3:") ? Verdict::kUnmentioned : Verdict::kDenied;
    case Caller::Kind::kRoot:
      return Verdict::kAllowed;
    case Caller::Kind::kReplicator:
      return allowed_if(needs_no_right || is_for_peers(action));
    case Caller::Kind::kLocalAdmin:
      return allowed_if(!action.starts_with("s3:"));
    case Caller::Kind::kAccount:
      return needs_no_right ? Verdict::kAllowed : Verdict::kUnmentioned;
  }
  return Verdict::kDenied;
}

Result<void> enforce(Verdict verdict, const Caller& caller, const Access& access) {
  if (verdict != Verdict::kAllowed) {
    return api_error(ApiCode::kAccessDenied,
                     caller.kind == Caller::Kind::kAnonymous
                         ? "access denied: sign the request with SigV4"
                         : concat("access denied: this account lacks ", access.action,
                                  access.version_id.empty() ? "" : " for single versions"));
  }
  // A valid bucket name cannot start with a dot, so this keeps the system bucket out of reach.
  if (!access.bucket.empty() || !access.key.empty()) {
    if (const auto valid = check_bucket_name(access.bucket); !valid) {
      return api_error(ApiCode::kInvalidBucketName, valid.error().message);
    }
  }
  // A remote mount keeps a bucket's owner and mode in this marker, as it does for any directory.
  const bool is_for_bucket_marker =
      access.key == keys::kBucketMarker &&
      (access.action == "s3:GetObject" || access.action == "s3:PutObject" ||
       access.action == "s3:DeleteObject");
  if (access.key.starts_with(keys::kRecordPrefix) && !is_for_bucket_marker) {
    if (access.action.starts_with("s3:Get")) {
      return Error(ErrorCode::kNotFound, "there is no such key");
    }
    return api_error(ApiCode::kAccessDenied, "keys under ", keys::kRecordPrefix,
                     " belong to the file system");
  }
  return {};
}

}  // namespace

void Identities::set_replicator_secret(std::string secret) {
  const std::lock_guard lock(mutex_);
  replicator_secret_ = std::move(secret);
}

std::optional<Caller> Identities::find(std::string_view access_key) const {
  if (root_ && access_key == root_->access_key) {
    return Caller{Caller::Kind::kRoot, *root_, root_->access_key, nullptr, root_->secret_key};
  }
  if (access_key != kReplicatorAccount) {
    return directory_ == nullptr ? std::nullopt : directory_->find(access_key);
  }
  if (may_have_minio_peer_ && !may_have_minio_peer_()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (replicator_secret_.empty()) return std::nullopt;
  const std::string name(access_key);
  return Caller{Caller::Kind::kReplicator, {name, replicator_secret_}, name};
}

Caller Identities::temporary(Caller parent, Credentials credentials,
                             std::vector<std::string> policies) const {
  Caller caller = std::move(parent);
  caller.rights = directory_ == nullptr ? nullptr : directory_->limit(caller, policies);
  caller.kind = Caller::Kind::kAccount;
  caller.parent_key = std::exchange(caller.credentials, std::move(credentials)).access_key;
  caller.session_policies = std::move(policies);
  return caller;
}

Verdict Identities::judge(const Caller& caller, const Access& access,
                          const http::Request& request) const {
  if (caller.kind == Caller::Kind::kAnonymous && access.action == actions::kHandlerDecides) {
    return allowed_if(directory_ != nullptr && directory_->has_policy(access.bucket));
  }
  // An xlfs peer uses S3 only to read what it lacks.
  const bool is_s3_read =
      access.action.starts_with("s3:Get") || access.action.starts_with("s3:List");
  if (request.sealed_by && access.action.starts_with("s3") && !is_s3_read &&
      access.action != actions::kReplicate) {
    return Verdict::kDenied;
  }
  const Verdict fixed = fixed_verdict(caller.kind, access.action);
  if (fixed != Verdict::kUnmentioned || directory_ == nullptr) return fixed;
  return directory_->judge(caller, access, request);
}

Result<void> Identities::authorize(const Caller& caller, const Access& access,
                                   const http::Request& request) const {
  // A rescued file is no longer under the key whose policies guarded it, so it needs an admin.
  if (access.key.starts_with(keys::kRescuedPrefix) && caller.kind != Caller::Kind::kReplicator) {
    XLFS_TRY(authorize(caller, {actions::kAdminister}, request));
  }
  return enforce(judge(caller, access, request), caller, access);
}

}  // namespace xlfs
