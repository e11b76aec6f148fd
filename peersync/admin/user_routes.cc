#include "engine/base/time_format.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/iam/policy_directory.h"
#include "peersync/protocol/json.h"

namespace xlfs::iam {
namespace {

Subject user_in(const Call& call) {
  return {Kind::kUser, std::string(call.parameter("accessKey"))};
}

Subject group_in(const Call& call) {
  return {Kind::kGroup, std::string(call.parameter("group"))};
}

const char* status_of(const Record& record) {
  return record.has(field::kDisabled) ? "disabled" : "enabled";
}

Json describe_user(const Roll& roll, const std::string& name, const Record& user) {
  Json json = {{"status", status_of(user)}, {"updatedAt", format_rfc3339(user.stamp_of(""))}};
  if (const auto policies = user.names(field::kAttached); !policies.empty())
    json["policyName"] = join_names(policies);
  if (const auto groups = roll.dependents(Kind::kGroup, name); !groups.empty())
    json["memberOf"] = groups;
  return json;
}

Reply add_user(Registry& registry, const Call& call) {
  const Subject user = user_in(call);
  XLFS_TRY(authorize_for(call, "admin:CreateUser", user.name));
  const Json request = XLFS_TRY(parse_json(call.body));
  const std::string secret = text_at(request, "secretKey");
  XLFS_TRY(check_secret(secret));
  const std::string status = text_at(request, "status");
  const bool disabled = !status.empty() && XLFS_TRY(parse_disabled(status));
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(user).exists()) {
      XLFS_TRY(call.authorize("admin:CreateUser"));
      XLFS_TRY(check_new_key(draft, user, registry.root()));
      XLFS_TRY(prepare_creation(draft, user));
    }
    draft.set(user, field::kMain, secret);
    // Set only on a change, or a new secret would enable a user whom another site just disabled.
    if (disabled != draft.find(user).has(field::kDisabled) && call.may("admin:CreateUser")) {
      draft.set_flag(user, field::kDisabled, disabled);
    }
    return {};
  }));
  return http::Response{};
}

Reply user_info(Registry& registry, const Call& call) {
  const Subject user = user_in(call);
  XLFS_TRY(authorize_for(call, "admin:GetUser", user.name));
  const auto roll = registry.read();
  if (!roll->find(user).exists()) return no_such(user);
  return json_response(dump_json(describe_user(*roll, user.name, roll->find(user))));
}

Reply list_users(Registry& registry, const Call&) {
  Json users = Json::object();
  const auto roll = registry.read();
  roll->for_each(Kind::kUser, [&](const std::string& name, const Record& user) {
    users[name] = describe_user(*roll, name, user);
  });
  return json_response(dump_json(users));
}

Result<void> check_not_self(const Call& call, const Subject& subject) {
  if (subject.kind != Kind::kUser || !call.caller.rights || call.caller.user != subject.name)
    return {};
  return invalid("a user cannot disable or remove itself; ask another");
}

Reply set_status(Registry& registry, const Call& call, const Subject& subject) {
  const bool disabled = XLFS_TRY(parse_disabled(call.parameter("status")));
  XLFS_TRY(check_not_self(call, subject));
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(subject).exists()) return no_such(subject);
    draft.set_flag(subject, field::kDisabled, disabled);
    return {};
  }));
  return http::Response{};
}

Reply set_user_status(Registry& registry, const Call& call) {
  return set_status(registry, call, user_in(call));
}

Reply set_group_status(Registry& registry, const Call& call) {
  return set_status(registry, call, group_in(call));
}

Reply remove_user(Registry& registry, const Call& call) {
  const Subject user = user_in(call);
  XLFS_TRY(check_not_self(call, user));
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(user).exists()) return no_such(user);
    draft.remove(user);
    return {};
  }));
  return http::Response{};
}

Result<void> remove_group(Draft& draft, const Subject& group) {
  if (const auto members = draft.find(group).names(field::kMember); !members.empty()) {
    return api_error({"XMinioAdminGroupNotEmpty", 400}, "the group still holds ",
                     printable(members.front()), "; remove its members first");
  }
  draft.remove(group);
  return {};
}

Reply update_members(Registry& registry, const Call& call) {
  const Json request = XLFS_TRY(parse_json(call.body));
  const Subject group{Kind::kGroup, text_at(request, "group")};
  const std::vector<std::string> members = texts_at(request, "members");
  const bool removes = member_at(request, "isRemove") == true;
  XLFS_TRY(call.authorize(removes ? "admin:RemoveUserFromGroup" : "admin:AddUserToGroup"));
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(group).exists()) {
      if (removes) return no_such(group);
      XLFS_TRY(prepare_creation(draft, group));
      draft.set(group, field::kMain, field::kSet);
    }
    if (removes && members.empty()) return remove_group(draft, group);
    for (const std::string& name : members) {
      const std::string member = concat(field::kMember, name);
      if (!draft.find({Kind::kUser, name}).exists() && !draft.find(group).has(member))
        return no_such({Kind::kUser, name});
      draft.set_flag(group, member, !removes);
    }
    return {};
  }));
  return http::Response{};
}

Reply list_groups(Registry& registry, const Call&) {
  Json names = Json::array();
  registry.read()->for_each(Kind::kGroup,
                            [&](const std::string& name, const Record&) { names.push_back(name); });
  return json_response(dump_json(names));
}

Reply group_info(Registry& registry, const Call& call) {
  const Subject subject = group_in(call);
  const Record group = registry.read()->find(subject);
  if (!group.exists()) return no_such(subject);
  return json_response(dump_json({{"name", subject.name},
                                  {"status", status_of(group)},
                                  {"members", group.names(field::kMember)},
                                  {"policy", join_names(group.names(field::kAttached))},
                                  {"updatedAt", format_rfc3339(group.stamp_of(""))}}));
}

}  // namespace

void add_user_routes(Gateway& gateway, Registry& registry) {
  add_admin_entries(gateway, registry,
                    {
                        {"PUT", "add-user", kSelfService, add_user, AdminEntry::kRequest},
                        {"GET", "user-info", kSelfService, user_info},
                        {"GET", "list-users", "admin:ListUsers", list_users, AdminEntry::kReply},
                        {"PUT", "set-user-status", "admin:EnableUser", set_user_status},
                        {"DELETE", "remove-user", "admin:DeleteUser", remove_user},
                        {"PUT", "update-group-members", kSelfService, update_members},
                        {"GET", "groups", "admin:ListGroups", list_groups},
                        {"GET", "group", "admin:GetGroup", group_info},
                        {"PUT", "set-group-status", "admin:EnableGroup", set_group_status},
                    });
}

}  // namespace xlfs::iam
