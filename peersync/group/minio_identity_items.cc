#include <algorithm>

#include "engine/base/time_format.h"
#include "peersync/group/minio_clock.h"
#include "peersync/group/minio_identities.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

using iam::Draft;
using iam::Kind;
using iam::Subject;
namespace field = iam::field;

// MinIO's heal may send an empty status, which means nothing.
void take_status(Draft& draft, const Subject& subject, const std::string& status) {
  if (!status.empty())
    draft.set_flag(subject, field::kDisabled, status == "off" || status == "disabled");
}

Result<std::string> policy_in(const Json& given) {
  if (given.is_null()) return std::string();
  const iam::Policy policy = XLFS_TRY(iam::parse_policy(dump_json(given)));
  return policy.statements.empty() ? "" : iam::format_policy(policy);
}

// MinIO is sent only the part of a policy that it can read. That part must not replace the whole.
void take_document(Draft& draft, const Subject& subject, std::string_view name,
                   const std::string& document) {
  if (document.empty() || document != iam::value_for_minio(subject.kind, draft.find(subject), name))
    draft.set(subject, name, document);
}

Result<void> take_policy(Draft& draft, const Json& item) {
  const Subject subject{Kind::kPolicy, text_at(item, "name")};
  const std::string document = XLFS_TRY(policy_in(member_at(item, "policy")));
  // MinIO sends its built-in policies at every join.
  if (!draft.find(subject).exists() &&
      iam::built_in_policies(iam::Edition::kMinio)[subject.name] == document && !document.empty())
    return {};
  take_document(draft, subject, field::kMain, document);
  return {};
}

void take_user(Draft& draft, const Json& user) {
  const Subject subject{Kind::kUser, text_at(user, "accessKey")};
  if (member_at(user, "isDeleteReq") == true) return draft.remove(subject);
  const Json& request = member_at(user, "userReq");
  if (const std::string secret = text_at(request, "secretKey"); !secret.empty())
    draft.set(subject, field::kMain, secret);
  take_status(draft, subject, text_at(request, "status"));
}

void take_group(Draft& draft, const Json& update) {
  const Subject subject{Kind::kGroup, text_at(update, "group")};
  const bool removes = member_at(update, "isRemove") == true;
  const std::vector<std::string> members = texts_at(update, "members");
  if (removes && members.empty()) return draft.remove(subject);
  if (!removes) draft.set(subject, field::kMain, field::kSet);
  for (const std::string& member : members)
    draft.set_flag(subject, concat(field::kMember, member), !removes);
  take_status(draft, subject, text_at(update, "groupStatus"));
}

void take_mapping(Draft& draft, const Json& mapping) {
  const Subject subject{member_at(mapping, "isGroup") == true ? Kind::kGroup : Kind::kUser,
                        text_at(mapping, "userOrGroup")};
  const std::vector<std::string> names = iam::split_names(text_at(mapping, "policy"));
  for (const std::string& old : draft.find(subject).names(field::kAttached)) {
    if (!contains(names, old)) draft.set(subject, concat(field::kAttached, old), "");
  }
  for (const std::string& name : names)
    draft.set(subject, concat(field::kAttached, name), field::kSet);
}

Result<void> take_account(Draft& draft, const Json& change) {
  if (const Json& removal = member_at(change, "crSvcAccDelete"); !removal.is_null()) {
    draft.remove({Kind::kServiceAccount, text_at(removal, "accessKey")});
    return {};
  }
  const bool creates = !member_at(change, "crSvcAccCreate").is_null();
  const Json& account = member_at(change, creates ? "crSvcAccCreate" : "crSvcAccUpdate");
  const Subject subject{Kind::kServiceAccount, text_at(account, "accessKey")};
  if (subject.name == kReplicatorAccount) return {};
  const auto copy = [&](const char* name, std::string_view to) {
    if (const std::string value = text_at(account, name); !value.empty())
      draft.set(subject, to, value);
  };
  if (creates) draft.set_flag(subject, field::kOfRoot, false);
  copy("parent", field::kMain);
  copy("secretKey", field::kSecret);
  copy("name", field::kName);
  copy("description", field::kDescription);
  take_status(draft, subject, text_at(account, "status"));
  if (!text_at(account, "expiration").empty()) {
    const Timestamp expires = time_at(account, "expiration");
    draft.set(subject, field::kExpires, expires > Timestamp() ? format_rfc3339(expires) : "");
  }
  if (const Json& policy = member_at(account, "sessionPolicy"); creates || !policy.is_null()) {
    std::string document = XLFS_TRY(policy_in(policy));
    // Without statements, a policy does not always stand for the parent's rights. MinIO makes an
    // account that may do nothing, or ignores the update if the policy has a Version.
    if (document.empty() && creates && !iam::is_blank_policy(dump_json(policy)))
      document = iam::format_policy({});
    if (document.empty() && !text_at(policy, "Version").empty()) return {};
    take_document(draft, subject, field::kSessionPolicy, document);
  }
  return {};
}

}  // namespace

Result<void> take_minio_identity(iam::Registry& registry, const http::Request& request,
                                 std::string_view body) {
  const Json item = XLFS_TRY(parse_json(body));
  const std::string type = text_at(item, "type");
  const Timestamp updated_at = time_at(item, "updatedAt");
  return registry.change(Writer::kPeer, [&](Draft& draft) -> Result<void> {
    draft.speak_for_minio(is_fresh_from_minio(request, updated_at) ? std::nullopt
                                                                   : std::optional(updated_at));
    if (type == "policy") return take_policy(draft, item);
    if (type == "service-account")
      return take_account(draft, member_at(item, "serviceAccountChange"));
    if (type == "iam-user") {
      take_user(draft, member_at(item, "iamUser"));
    } else if (type == "group-info") {
      take_group(draft, member_at(member_at(item, "groupInfo"), "updateReq"));
    } else if (type == "policy-mapping") {
      take_mapping(draft, member_at(item, "policyMapping"));
    } else {
      return not_implemented("identities of the type " + type);
    }
    return {};
  });
}

}  // namespace xlfs
