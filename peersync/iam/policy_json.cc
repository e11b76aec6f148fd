#include <algorithm>
#include <set>

#include "peersync/iam/policy.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

namespace xlfs::iam {
namespace {

constexpr std::string_view kVersion = "2012-10-17";
constexpr size_t kMaxPolicyBytes = size_t{256} << 10;
constexpr int kMaxDepth = 8;
// The parser's callback takes time in the square of the number of objects, so that is limited.
constexpr ptrdiff_t kMaxBraces = 4096;

Error malformed(const auto&... why) {
  return api_error({"MalformedPolicy", 400}, printable(concat(why...)));
}

// Refuses two members with one name, since a JSON reader would silently drop the first.
Result<Json> parse_document(std::string_view text) {
  if (text.size() > kMaxPolicyBytes) return malformed("a policy may be up to 256 KiB");
  if (std::ranges::count(text, '{') > kMaxBraces)
    return malformed("a policy may hold up to 4096 objects and variables");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return malformed("the policy is in UTF-16; save it as UTF-8");
  }
  std::vector<std::set<std::string>> names(kMaxDepth + 2);
  std::string flaw;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    const auto level = static_cast<size_t>(depth);
    if (depth > kMaxDepth) {
      flaw = "the policy is nested too deeply";
    } else if (event == Json::parse_event_t::object_start) {
      names[level + 1].clear();
    } else if (event == Json::parse_event_t::key &&
               !names[level].insert(value.get<std::string>()).second) {
      flaw = concat(value.get<std::string>(), " is given twice in one object; merge the two");
    }
    return flaw.empty();
  };
  try {
    Json document = Json::parse(text, watch);
    if (!flaw.empty()) return malformed(flaw);
    return document;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return malformed("the policy is not valid JSON:", what.substr(what.find(']') + 1, 200));
  }
}

// The object's members, by name in lower case. Refuses a member that `known` does not list.
Result<std::map<std::string, const Json*>> fields_of(const Json& object, std::string_view what,
                                                     std::string_view known) {
  if (!object.is_object()) return malformed(what, " must be a JSON object");
  const std::string allowed = to_lower(known);
  const auto names = split(allowed, ' ');
  std::map<std::string, const Json*> fields;
  for (const auto& field : object.items()) {
    const std::string name = to_lower(field.key());
    if (!contains(names, name)) {
      return malformed(what, " has no field ", field.key(), "; it has: ", known);
    }
    if (field.value().is_null()) continue;
    if (!fields.emplace(name, &field.value()).second)
      return malformed(field.key() + " is given twice");
  }
  return fields;
}

Result<std::vector<std::string>> texts_of(const Json* value, std::string_view name) {
  std::vector<std::string> texts;
  if (value == nullptr) return texts;
  if (value->is_object()) return malformed(name, " must be a string or a list of them");
  for (const Json& item : *value) {
    if (item.is_structured() || item.is_null())
      return malformed(name, " must be a string or a list of them");
    texts.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
  }
  return texts;
}

std::string text_of(const Json* value) {
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

Result<Selection> selection_of(std::map<std::string, const Json*>& fields,
                               const std::string& name) {
  Selection selection;
  for (const bool inverted : {false, true}) {
    const Json* value = fields[(inverted ? "not" : "") + to_lower(name)];
    if (value != nullptr && name == "Principal") {
      if (value->is_object()) value = XLFS_TRY(fields_of(*value, name, "AWS"))["aws"];
      if (value == nullptr || value->empty()) return malformed("Principal names nobody");
    }
    auto patterns = XLFS_TRY(texts_of(value, name));
    if (patterns.empty()) continue;
    if (!selection.patterns.empty()) return malformed("give ", name, " or Not", name, ", not both");
    selection = {std::move(patterns), inverted};
  }
  return selection;
}

Result<std::vector<Condition>> conditions_of(const Json* block) {
  std::vector<Condition> conditions;
  if (block == nullptr) return conditions;
  const Error misshapen = malformed("Condition must be like {OPERATOR: {KEY: VALUES}}");
  if (!block->is_object()) return misshapen;
  std::set<std::pair<std::string, std::string>> seen;
  for (const auto& test : block->items()) {
    if (!test.value().is_object() || test.value().empty()) return misshapen;
    for (const auto& entry : test.value().items()) {
      auto values = XLFS_TRY(texts_of(&entry.value(), entry.key()));
      for (std::string& value : values) value = canonical_value(test.key(), value);
      Condition condition{canonical_operator(test.key()), canonical_key(entry.key()),
                          std::move(values)};
      if (condition.name.empty()) condition.name = test.key();
      if (condition.key.empty()) condition.key = entry.key();
      if (!seen.emplace(condition.name, condition.key).second)
        return malformed(condition.key + " is given twice");
      conditions.push_back(std::move(condition));
    }
  }
  return conditions;
}

Result<Statement> statement_of(const Json& json) {
  auto fields = XLFS_TRY(fields_of(
      json, "a statement",
      "Sid Effect Principal NotPrincipal Action NotAction Resource NotResource Condition"));
  const std::string effect = to_lower(trim(text_of(fields["effect"])));
  if (effect != "allow" && effect != "deny") return malformed("Effect must be Allow or Deny");
  Statement statement{text_of(fields["sid"]), effect == "allow"};
  statement.principals = XLFS_TRY(selection_of(fields, "Principal"));
  statement.actions = XLFS_TRY(selection_of(fields, "Action"));
  statement.resources = XLFS_TRY(selection_of(fields, "Resource"));
  statement.conditions = XLFS_TRY(conditions_of(fields["condition"]));
  if (statement.actions.patterns.empty()) return malformed("a statement needs an Action");
  for (std::string& action : statement.actions.patterns) action = canonical_action(trim(action));
  return statement;
}

// Sorted, because MinIO gives the same set in any order.
Json list_of(const std::vector<std::string>& texts) {
  return std::set<std::string>(texts.begin(), texts.end());
}

Json json_of(const Statement& statement) {
  Json json = {{"Effect", statement.allows ? "Allow" : "Deny"}};
  if (!statement.id.empty()) json["Sid"] = statement.id;
  const auto add = [&json](const std::string& name, const Selection& selection) {
    if (selection.patterns.empty()) return;
    Json& field = json[(selection.inverted ? "Not" : "") + name];
    (name == "Principal" ? field["AWS"] : field) = list_of(selection.patterns);
  };
  add("Principal", statement.principals);
  add("Action", statement.actions);
  add("Resource", statement.resources);
  for (const Condition& condition : statement.conditions) {
    json["Condition"][condition.name][condition.key] = list_of(condition.values);
  }
  return json;
}

}  // namespace

Result<Policy> parse_policy(std::string_view text) {
  const Json document = XLFS_TRY(parse_document(text));
  auto fields = XLFS_TRY(fields_of(document, "a policy", "Version Id Statement"));
  const std::string version = text_of(fields["version"]);
  if (!version.empty() && version != kVersion) return malformed("Version must be ", kVersion);
  Policy policy{text_of(fields["id"])};
  const Json* statements = fields["statement"];
  if (statements == nullptr) return policy;
  for (const Json& statement : statements->is_array() ? *statements : Json::array({*statements})) {
    policy.statements.push_back(XLFS_TRY(statement_of(statement)));
  }
  return policy;
}

bool is_blank_policy(std::string_view text) {
  const auto document = parse_json(text);
  if (!document || !(document->is_null() || document->is_object())) return false;
  return std::all_of(document->begin(), document->end(),
                     [](const Json& value) { return value.is_null() || value == ""; });
}

std::string format_policy(const Policy& policy) {
  Json document = {{"Version", kVersion}, {"Statement", Json::array()}};
  if (!policy.id.empty()) document["ID"] = policy.id;
  for (const Statement& statement : policy.statements)
    document["Statement"].push_back(json_of(statement));
  return dump_json(document);
}

}  // namespace xlfs::iam
