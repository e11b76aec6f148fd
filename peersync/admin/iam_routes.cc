#include "peersync/admin/iam_routes.h"

#include <array>

#include "peersync/group/documents.h"
#include "peersync/iam/policy_directory.h"

namespace xlfs::iam {
namespace {

constexpr ApiCode kInvalidAccessKey{"XMinioAdminInvalidAccessKey", 400};
constexpr ApiCode kInvalidSecretKey{"XMinioAdminInvalidSecretKey", 400};
constexpr size_t kMinAccessKeyBytes = 3;
constexpr size_t kMinSecretBytes = 8;
constexpr size_t kMaxSecretBytes = 1024;
// MinIO's limit, so that a MinIO peer accepts every service account.
constexpr size_t kMaxSessionPolicyBytes = 4 * kKiB;

}  // namespace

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
