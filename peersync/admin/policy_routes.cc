#include <algorithm>

#include "engine/base/time_format.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/protocol/json.h"

namespace xlfs::iam {
namespace {

Subject policy_in(const Call& call) {
  return {Kind::kPolicy, std::string(call.parameter("name"))};
}

// The users or groups that each policy is attached to.
std::map<std::string, std::vector<std::string>> holders(const Roll& roll, Kind kind) {
  std::map<std::string, std::vector<std::string>> by_policy;
  roll.for_each(kind, [&](const std::string& name, const Record& record) {
    for (const std::string& policy : record.names(field::kAttached))
      by_policy[policy].push_back(name);
  });
  return by_policy;
}

Reply add_policy(Registry& registry, const Call& call) {
  const Subject subject = policy_in(call);
  const Policy policy = XLFS_TRY(parse_policy(call.body));
  XLFS_TRY(policy.check());
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(subject).exists()) {
      XLFS_TRY(prepare_creation(draft, subject));
      draft.set(subject, field::kCreated, format_rfc3339(draft.now()));
    }
    draft.set(subject, field::kMain, format_policy(policy));
    return {};
  }));
  return http::Response{};
}

Result<void> check_unused(const Roll& roll, const std::string& policy) {
  for (const Kind kind : {Kind::kUser, Kind::kGroup}) {
    const std::vector<std::string> names = holders(roll, kind)[policy];
    if (names.empty()) continue;
    return api_error({"XMinioIAMPolicyInUse", 400}, "the policy is attached to the ",
                     word_for(kind), ' ', printable(names.front()), "; detach it first");
  }
  return {};
}

Reply remove_policy(Registry& registry, const Call& call) {
  const Subject subject = policy_in(call);
  const bool is_built_in = built_in_policies().contains(subject.name);
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.roll().policy(subject.name)) return no_such(subject);
    if (!is_built_in) {
      XLFS_TRY(check_unused(draft.roll(), subject.name));
    } else if (!draft.find(subject).exists()) {
      return invalid("a built-in policy cannot be removed");
    }
    draft.remove(subject);
    return {};
  }));
  return http::Response{};
}

Reply list_policies(Registry& registry, const Call&) {
  Json policies = Json::object();
  for (const auto& [name, document] : built_in_policies()) policies[name] = json_or_null(document);
  registry.read()->for_each(Kind::kPolicy, [&](const std::string& name, const Record& record) {
    policies[name] = json_or_null(record.get(field::kMain));
  });
  return json_response(dump_json(policies));
}

Reply policy_info(Registry& registry, const Call& call) {
  const Subject subject = policy_in(call);
  const Record record = registry.read()->find(subject);
  const std::string document =
      record.exists() ? std::string(record.get(field::kMain)) : built_in_policies()[subject.name];
  if (document.empty()) return no_such(subject);
  if (call.parameter("v") != "2") return json_response(document);
  Json info = {{"PolicyName", subject.name}, {"Policy", json_or_null(document)}};
  if (record.exists()) {
    info["UpdateDate"] = format_rfc3339(record.stamp_of(field::kMain));
    if (record.has(field::kCreated)) info["CreateDate"] = record.get(field::kCreated);
  }
  return json_response(dump_json(info));
}

Reply change_attachment(Registry& registry, const Call& call, bool attach) {
  const Json request = XLFS_TRY(parse_json(call.body));
  const std::string user = text_at(request, "user");
  const std::string group = text_at(request, "group");
  if (user.empty() == group.empty()) return invalid("name either a user or a group");
  const Subject holder = user.empty() ? Subject{Kind::kGroup, group} : Subject{Kind::kUser, user};
  Json reply;
  XLFS_TRY(registry.change(Writer::kClient, [&](Draft& draft) -> Result<void> {
    if (!draft.find(holder).exists()) return no_such(holder);
    std::vector<std::string> changed;
    for (const std::string& policy : texts_at(request, "policies")) {
      const std::string name = concat(field::kAttached, policy);
      const bool is_attached = draft.find(holder).has(name);
      if (!is_attached && !draft.roll().policy(policy)) return no_such({Kind::kPolicy, policy});
      if (is_attached == attach) continue;
      draft.set_flag(holder, name, attach);
      changed.push_back(policy);
    }
    if (changed.empty())
      return api_error({"XMinioAdminPolicyChangeAlreadyApplied", 400}, "that is already so");
    reply = {{attach ? "policiesAttached" : "policiesDetached", changed},
             {"updatedAt", format_rfc3339(draft.now())}};
    return {};
  }));
  return json_response(dump_json(reply));
}

Reply attach_policies(Registry& registry, const Call& call) {
  return change_attachment(registry, call, true);
}

Reply detach_policies(Registry& registry, const Call& call) {
  return change_attachment(registry, call, false);
}

Json group_mappings(const Roll& roll, const std::vector<std::string>& groups) {
  Json mappings = Json::array();
  for (const std::string& group : groups) {
    const auto policies = roll.find({Kind::kGroup, group}).names(field::kAttached);
    if (!policies.empty()) mappings.push_back({{"group", group}, {"policies", policies}});
  }
  return mappings;
}

Reply policy_entities(Registry& registry, const Call& call) {
  const std::vector<std::string> users = repeated_parameter(call, "user");
  const std::vector<std::string> groups = repeated_parameter(call, "group");
  const std::vector<std::string> policies = repeated_parameter(call, "policy");
  const auto roll = registry.read();
  Json reply = {{"timestamp", format_rfc3339(registry.now())},
                {"groupMappings", group_mappings(*roll, groups)}};
  for (const std::string& user : users) {
    const auto own = roll->find({Kind::kUser, user}).names(field::kAttached);
    const Json inherited = group_mappings(*roll, roll->dependents(Kind::kGroup, user));
    if (own.empty() && inherited.empty()) continue;
    reply["userMappings"].push_back(
        {{"user", user}, {"policies", own}, {"memberOfMappings", inherited}});
  }
  const bool wants_all = users.empty() && groups.empty() && policies.empty();
  std::map<std::string, Json> by_policy;
  for (const Kind kind : {Kind::kUser, Kind::kGroup}) {
    for (const auto& [policy, names] : holders(*roll, kind)) {
      if (!wants_all && !contains(policies, policy)) continue;
      by_policy[policy]["policy"] = policy;
      by_policy[policy][kind == Kind::kUser ? "users" : "groups"] = names;
    }
  }
  for (const auto& entry : by_policy) reply["policyMappings"].push_back(entry.second);
  return json_response(dump_json(reply));
}

}  // namespace

void add_policy_routes(Gateway& gateway, Registry& registry) {
  constexpr std::string_view kAssociate = "admin:UpdatePolicyAssociation";
  add_admin_entries(
      gateway, registry,
      {
          {"PUT", "add-canned-policy", "admin:CreatePolicy", add_policy},
          {"DELETE", "remove-canned-policy", "admin:DeletePolicy", remove_policy},
          {"GET", "list-canned-policies", "admin:ListUserPolicies", list_policies},
          {"GET", "info-canned-policy", "admin:GetPolicy", policy_info},
          {"POST", "idp/builtin/policy/attach", kAssociate, attach_policies, AdminEntry::kBoth},
          {"POST", "idp/builtin/policy/detach", kAssociate, detach_policies, AdminEntry::kBoth},
          {"GET", "idp/builtin/policy-entities", "admin:ListUserPolicies", policy_entities,
           AdminEntry::kReply},
      });
}

}  // namespace xlfs::iam
