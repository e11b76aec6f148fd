#include "peersync/auth/form_policy.h"

#include "engine/api/object.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

constexpr ApiCode kInvalidPolicy{"InvalidPolicyDocument"};

// Some libraries write a number as a string.
std::optional<uint64_t> size_in(const Json& value) {
  if (value.is_string()) return parse_integer<uint64_t>(value.get<std::string>());
  return value.is_number_unsigned() ? std::optional(value.get<uint64_t>()) : std::nullopt;
}

// Gives false if it is no condition.
bool add_form_condition(const Json& given, FormPolicy& policy) {
  if (given.is_object()) {
    for (const auto& member : given.items()) {
      if (!member.value().is_string()) return false;
      policy.conditions.push_back({to_lower(member.key()), member.value().get<std::string>()});
    }
    return !given.empty();
  }
  if (!given.is_array() || given.size() != 3 || !given[0].is_string()) return false;
  const std::string kind = to_lower(given[0].get<std::string>());
  if (kind == "content-length-range") {
    const auto least = size_in(given[1]);
    const auto most = size_in(given[2]);
    policy.least_bytes = std::max(policy.least_bytes, least.value_or(0));
    policy.most_bytes = std::min(policy.most_bytes, most.value_or(0));
    return least && most;
  }
  const std::string field = given[1].is_string() ? to_lower(given[1].get<std::string>()) : "";
  if ((kind != "eq" && kind != "starts-with") || !field.starts_with('$') || !given[2].is_string())
    return false;
  policy.conditions.push_back({field.substr(1), given[2].get<std::string>(), kind != "eq"});
  return true;
}

bool is_met(const FormPolicy::Condition& condition, std::string_view value) {
  if (!condition.is_prefix) return value == condition.value;
  if (condition.field != "content-type") return value.starts_with(condition.value);
  // A browser goes by the last type in a list.
  return std::ranges::all_of(split(value, ','), [&condition](std::string_view type) {
    return trim(type).starts_with(condition.value);
  });
}

}  // namespace

Result<FormPolicy> FormPolicy::parse(std::string_view encoded) {
  const Json json = json_or_null(from_base64(trim(encoded)).value_or(""));
  const auto expires = parse_rfc3339(text_at(json, "expiration"));
  const Json& conditions = member_at(json, "conditions");
  if (!expires || !conditions.is_array() || json.size() != 2) {
    return api_error(kInvalidPolicy,
                     "the policy must be JSON in base64, with an expiration such as "
                     "2040-01-01T00:00:00Z, a list of conditions and nothing else");
  }
  FormPolicy policy{*expires};
  for (const Json& condition : conditions) {
    if (add_form_condition(condition, policy)) continue;
    return api_error(kInvalidPolicy, "the condition ", dump_json(condition),
                     " is not an exact match, eq, starts-with or content-length-range");
  }
  return policy;
}

Result<void> FormPolicy::check(const FormFields& fields, Timestamp now) const {
  if (now > expires) return api_error(ApiCode::kAccessDenied, "the form's policy has expired");
  for (const Condition& condition : conditions) {
    if (is_met(condition, value_of(fields, condition.field))) continue;
    return api_error(ApiCode::kAccessDenied, "the field ", printable(condition.field),
                     " is not what the form's policy asks for");
  }
  for (const auto& [name, value] : fields) {
    if (contains(std::array{"policy", "signature", "x-amz-signature", "awsaccesskeyid"}, name) ||
        name.starts_with("x-ignore-") ||
        std::ranges::count(conditions, name, &Condition::field) > 0)
      continue;
    return api_error(ApiCode::kAccessDenied, "the form's policy has no condition on the field ",
                     printable(name));
  }
  return {};
}

}  // namespace xlfs
