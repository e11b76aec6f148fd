#include "engine/base/time_format.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/iam/policy_directory.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"

namespace xlfs::iam {
namespace {

constexpr std::string_view kList = "admin:ListServiceAccounts";
constexpr const char* kNeverExpires = "1970-01-01T00:00:00Z";
// These are MinIO's limits, so that a MinIO peer accepts every account.
constexpr size_t kMaxAccessKeyBytes = 20;
constexpr size_t kMaxAccountSecretBytes = 40;
constexpr size_t kMaxAccountNameBytes = 32;
constexpr size_t kMaxDescriptionBytes = 256;

Subject account_in(const Call& call) {
  return {Kind::kServiceAccount, std::string(call.parameter("accessKey"))};
}

std::string parent_of(const Registry& registry, const Record& account) {
  return std::string(account.has(field::kOfRoot) ? registry.root() : account.get(field::kMain));
}

// Whoever could make or change one of root's keys would have root's rights, so no account may.
Result<void> authorize_change(const Registry& registry, const Call& call, std::string_view action,
                              const std::string& parent) {
  XLFS_TRY(authorize_for(call, action, parent));
  if (parent != registry.root() || call.caller.kind != Caller::Kind::kAccount) return {};
  return api_error(ApiCode::kAccessDenied, "only root itself may change root's service accounts");
}

// A policy without statements is how mc asks for the parent's rights.
Result<std::string> session_policy_from(const Json& given) {
  const Policy policy =
      XLFS_TRY(parse_policy(given.is_string() ? given.get<std::string>() : dump_json(given)));
  if (policy.statements.empty()) return std::string();
  return session_document(policy);
}

Result<std::string> expiry_from(const std::string& text, Timestamp now) {
  if (text.starts_with("0001-")) return std::string();
  const auto time = parse_rfc3339(text);
  if (time == Timestamp()) return std::string();
  if (!time || *time <= now) return invalid("the expiry must be a time in the future");
  return format_rfc3339(std::chrono::floor<std::chrono::seconds>(*time));
}

// Sets the fields that the request gives. In an update, their names start with "new".
Result<void> apply(Draft& draft, const Subject& account, const Json& request, bool is_update) {
  const auto given = [&](const char* in_creation, const char* in_update) {
    return text_at(request, is_update ? in_update : in_creation);
  };
  if (const std::string secret = given("secretKey", "newSecretKey"); !secret.empty()) {
    XLFS_TRY(check_secret(secret));
    if (secret.size() > kMaxAccountSecretBytes)
      return invalid("a service account's secret key may be up to 40 characters");
    draft.set(account, field::kSecret, secret);
  }
  if (const std::string status = given("status", "newStatus"); !status.empty()) {
    draft.set_flag(account, field::kDisabled, XLFS_TRY(parse_disabled(status)));
  }
  const std::string name = given("name", "newName");
  const std::string description = given("description", "newDescription");
  if (name.size() > kMaxAccountNameBytes || description.size() > kMaxDescriptionBytes) {
    return invalid("the name may be up to 32 bytes, and the description 256");
  }
  if (!name.empty()) draft.set(account, field::kName, name);
  if (!description.empty()) draft.set(account, field::kDescription, description);
  if (const std::string expiry = given("expiration", "newExpiration"); !expiry.empty()) {
    draft.set(account, field::kExpires, XLFS_TRY(expiry_from(expiry, draft.now())));
  }
  if (const Json& policy = member_at(request, is_update ? "newPolicy" : "policy");
      !policy.is_null()) {
    draft.set(account, field::kSessionPolicy, XLFS_TRY(session_policy_from(policy)));
  }
  return {};
}

std::string_view expiry_of(const Record& account) {
  return account.has(field::kExpires) ? account.get(field::kExpires) : kNeverExpires;
}

Reply add_account(Registry& registry, const Call& call) {
  const Json request = XLFS_TRY(parse_json(call.body));
  std::string parent = text_at(request, "targetUser");
  if (parent.empty() || parent == call.caller.credentials.access_key) parent = call.caller.user;
  XLFS_TRY(authorize_change(registry, call, "admin:CreateServiceAccount", parent));
  Subject account{Kind::kServiceAccount, text_at(request, "accessKey")};
  if (account.name.empty()) account.name = to_hex(random_bytes(kMaxAccessKeyBytes / 2));
  if (account.name.size() > kMaxAccessKeyBytes)
    return invalid("a service account's access key may be up to 20 characters");
  Json credentials;
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    const bool of_root = !parent.empty() && parent == registry.root();
    if (!of_root && !draft.find({Kind::kUser, parent}).exists())
      return no_such({Kind::kUser, parent});
    XLFS_TRY(check_new_key(draft, account, registry.root()));
    XLFS_TRY(prepare_creation(draft, account));
    draft.set(account, field::kMain, parent);
    // Both are set even if empty, so that they beat those of a same-named account on another site.
    draft.set_flag(account, field::kOfRoot, of_root);
    draft.set(account, field::kSessionPolicy, "");
    draft.set(account, field::kSecret, to_base64url(random_bytes(kMaxAccountSecretBytes / 4 * 3)));
    XLFS_TRY(apply(draft, account, request, false));
    const Record& made = draft.find(account);
    credentials = {{"accessKey", account.name},
                   {"secretKey", made.get(field::kSecret)},
                   {"expiration", expiry_of(made)}};
    return {};
  }));
  return json_response(dump_json({{"credentials", credentials}}));
}

Reply change_account(Registry& registry, const Call& call, std::string_view action,
                     const std::function<Result<void>(Draft&, const Subject&)>& edit) {
  const Subject account = account_in(call);
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(account).exists()) {
      XLFS_TRY(call.authorize(action));
      return no_such(account);
    }
    XLFS_TRY(authorize_change(registry, call, action, parent_of(registry, draft.find(account))));
    return edit(draft, account);
  }));
  return http::Response{.status = 204};
}

Reply update_account(Registry& registry, const Call& call) {
  const Json request = XLFS_TRY(parse_json(call.body));
  return change_account(
      registry, call, "admin:UpdateServiceAccount",
      [&](Draft& draft, const Subject& account) { return apply(draft, account, request, true); });
}

Reply remove_account(Registry& registry, const Call& call) {
  return change_account(registry, call, "admin:RemoveServiceAccount",
                        [](Draft& draft, const Subject& account) {
                          draft.remove(account);
                          return Result<void>();
                        });
}

Json describe_account(const Registry& registry, const std::string& key, const Record& account) {
  return {{"accessKey", key},
          {"parentUser", parent_of(registry, account)},
          {"accountStatus", account.has(field::kDisabled) ? "off" : "on"},
          {"impliedPolicy", !account.has(field::kSessionPolicy)},
          {"name", account.get(field::kName)},
          {"description", account.get(field::kDescription)},
          {"expiration", expiry_of(account)}};
}

// Merges all the policies of the account's parent into one.
std::string inherited_policy(const Roll& roll, const Record& account) {
  if (account.has(field::kOfRoot)) return built_in_policies()["consoleAdmin"];
  Policy merged;
  for (const auto& policy : roll.policies_of(std::string(account.get(field::kMain)))) {
    merged.statements.insert(merged.statements.end(), policy->statements.begin(),
                             policy->statements.end());
  }
  return format_policy(merged);
}

Reply account_info(Registry& registry, const Call& call) {
  const Subject subject = account_in(call);
  const Record account = registry.read()->find(subject);
  XLFS_TRY(authorize_for(call, kList, parent_of(registry, account)));
  if (!account.exists()) return no_such(subject);
  Json info = describe_account(registry, subject.name, account);
  if (!account.has(field::kExpires)) info.erase("expiration");
  info["userType"] = "Service Account";
  info["userProvider"] = "builtin";
  info["policy"] = account.policy ? std::string(account.get(field::kSessionPolicy))
                                  : inherited_policy(*registry.read(), account);
  return json_response(dump_json(info));
}

Result<Json> accounts_of(Registry& registry, const Call& call, const std::string& user) {
  XLFS_TRY(authorize_for(call, kList, user));
  const bool is_root = user == registry.root();
  const auto roll = registry.read();
  if (!is_root && !roll->find({Kind::kUser, user}).exists()) return no_such({Kind::kUser, user});
  Json accounts = Json::array();
  for (const std::string& key : roll->dependents(Kind::kServiceAccount, is_root ? "" : user)) {
    accounts.push_back(describe_account(registry, key, roll->find({Kind::kServiceAccount, key})));
  }
  return accounts;
}

Reply list_accounts(Registry& registry, const Call& call) {
  const std::string user(call.parameter("user"));
  const Json accounts =
      XLFS_TRY(accounts_of(registry, call, user.empty() ? call.caller.user : user));
  return json_response(dump_json({{"accounts", accounts}}));
}

Reply list_access_keys(Registry& registry, const Call& call) {
  std::vector<std::string> users = repeated_parameter(call, "users");
  if (call.parameter("all") == "true") {
    XLFS_TRY(call.authorize("admin:ListUsers"));
    users = {registry.root()};
    registry.read()->for_each(
        Kind::kUser, [&](const std::string& name, const Record&) { users.push_back(name); });
  }
  if (users.empty()) users = {call.caller.user};
  const std::string_view type = call.parameter("listType");
  Json keys = Json::object();
  for (const std::string& user : users) {
    const Json accounts = XLFS_TRY(accounts_of(registry, call, user));
    if (type == "sts-only" || (type == "svcacc-only" && accounts.empty())) continue;
    keys[user] = {{"serviceAccounts", type == "users-only" ? Json() : accounts}};
  }
  return json_response(dump_json(keys));
}

}  // namespace

void add_service_account_routes(Gateway& gateway, Registry& registry) {
  add_admin_entries(
      gateway, registry,
      {
          {"PUT", "add-service-account", kSelfService, add_account, AdminEntry::kBoth},
          {"POST", "update-service-account", kSelfService, update_account, AdminEntry::kRequest},
          {"DELETE", "delete-service-account", kSelfService, remove_account},
          {"GET", "info-service-account", kSelfService, account_info, AdminEntry::kReply},
          {"GET", "info-access-key", kSelfService, account_info, AdminEntry::kReply},
          {"GET", "list-service-accounts", kSelfService, list_accounts, AdminEntry::kReply},
          {"GET", "list-access-keys-bulk", kSelfService, list_access_keys, AdminEntry::kReply},
      });
}

}  // namespace xlfs::iam
