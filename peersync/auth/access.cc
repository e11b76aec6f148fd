#include "peersync/auth/access.h"

#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "engine/object.h"
#include "peersync/api/api_error.h"

namespace xlfs {
namespace {

bool allows(Caller::Kind kind, std::string_view action) {
  if (action == actions::kProbeHealth) return true;
  switch (kind) {
    case Caller::Kind::kAnonymous:
      return false;
    case Caller::Kind::kRoot:
      // A replica is sent on to nobody, so one that no peer made would leave the sites unequal.
      return !action.empty() && action != actions::kReplicate;
    case Caller::Kind::kReplicator:
      return action.starts_with("s3:") || action == actions::kServerInfo ||
             action == actions::kSiteInfo || action == actions::kSiteOperation ||
             action == actions::kLearnOfMissingRoute;
    case Caller::Kind::kLocalAdmin:
      return action == actions::kAdminister || action == actions::kLearnOfMissingRoute;
  }
  return false;
}

}  // namespace

Result<void> authorize(const Caller& caller, std::string_view action, std::string_view bucket,
                       std::string_view key) {
  if (!allows(caller.kind, action)) {
    return api_error(ApiCode::kAccessDenied,
                     caller.kind == Caller::Kind::kAnonymous
                         ? "access denied: sign the request with SigV4"
                         : concat("access denied: this account lacks ", action));
  }
  // No bucket that a client can name starts with a dot, which keeps the system's out of reach.
  if (!bucket.empty() || !key.empty()) {
    if (const auto valid = check_bucket_name(bucket); !valid) {
      return api_error(ApiCode::kInvalidBucketName, valid.error().message);
    }
  }
  if (key.starts_with(keys::kRecordPrefix)) {
    if (action.starts_with("s3:Get")) return Error{ErrorCode::kNotFound, "there is no such key"};
    return api_error(ApiCode::kAccessDenied,
                     concat("keys under ", keys::kRecordPrefix, " belong to the file system"));
  }
  return {};
}

void Identities::set_replicator_secret(std::string secret) {
  const std::lock_guard lock(mutex_);
  replicator_secret_ = std::move(secret);
}

std::optional<Caller> Identities::find(std::string_view access_key) const {
  if (root_ && access_key == root_->access_key) return Caller{Caller::Kind::kRoot, *root_};
  const std::lock_guard lock(mutex_);
  if (access_key != kReplicatorAccount || replicator_secret_.empty()) return std::nullopt;
  return Caller{Caller::Kind::kReplicator, {std::string(access_key), replicator_secret_}};
}

}  // namespace xlfs
