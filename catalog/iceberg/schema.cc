#include "catalog/iceberg/schema.h"

#include <algorithm>
#include <set>

namespace xlfs::iceberg {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return contains(names, name);
}

// What stands between the brackets of "NAME[...]" or "NAME(...)". `opening` ends in the bracket.
std::optional<std::string_view> argument_of(std::string_view text, std::string_view opening) {
  if (!text.starts_with(opening) || !text.ends_with(opening.back() == '[' ? ']' : ')')) return {};
  return text.substr(opening.size(), text.size() - opening.size() - 1);
}

bool has_positive_argument(std::string_view text, std::string_view opening) {
  return parse_integer<int32_t>(trim(argument_of(text, opening).value_or(""))).value_or(0) > 0;
}

bool is_decimal(std::string_view type) {
  const auto numbers = split(argument_of(type, "decimal(").value_or(""), ',');
  if (numbers.size() != 2 || !parse_integer<int32_t>(trim(numbers[1]))) return false;
  const int precision = parse_integer<int>(trim(numbers[0])).value_or(0);
  return precision >= 1 && precision <= 38;
}

// The first format version that has this type.
Result<int64_t> version_of_primitive(std::string_view type) {
  if (is_among(type, {"boolean", "int", "long", "float", "double", "date", "time", "timestamp",
                      "timestamptz", "string", "uuid", "binary"}) ||
      has_positive_argument(type, "fixed[") || is_decimal(type)) {
    return 1;
  }
  if (is_among(type,
               {"timestamp_ns", "timestamptz_ns", "unknown", "variant", "geometry", "geography"}) ||
      argument_of(type, "geometry(") || argument_of(type, "geography(")) {
    return 3;
  }
  return invalid("'", type, "' is not an Iceberg type");
}

class SchemaChecker {
 public:
  Result<CheckedSchema> run(const Json& schema) {
    XLFS_TRY(check_shape(schema, "a schema", {{"identifier-field-ids", Shape::kLongs, kOptional}}));
    checked_.schema = XLFS_TRY(check_struct(schema));
    std::set<int64_t> identifiers;
    for (const Json& id : member_at(schema, "identifier-field-ids")) {
      if (!checked_.types.contains(id.get<int64_t>())) {
        return invalid("the identifier field ", id.dump(), " is not in the schema");
      }
      identifiers.insert(id.get<int64_t>());
    }
    for (const int64_t id : identifiers) checked_.schema["identifier-field-ids"].push_back(id);
    return std::move(checked_);
  }

 private:
  Result<Json> check_struct(const Json& type) {
    XLFS_TRY(check_shape(type, "a struct", {{"fields", Shape::kObjects}}));
    Json fields = Json::array();
    std::set<std::string> names;
    for (const Json& given : member_at(type, "fields")) {
      XLFS_TRY(check_shape(given, "a field",
                           {{"id", Shape::kInt},
                            {"name", Shape::kText},
                            {"required", Shape::kFlag},
                            {"doc", Shape::kText, kOptional}}));
      if (!names.insert(text_at(given, "name")).second) {
        return invalid("two fields are named '", text_at(given, "name"), "'");
      }
      Json field = without_nulls(given);
      XLFS_TRY(check_member(field, "id", "type"));
      if (has(field, "initial-default")) checked_.format_version = 3;
      fields.push_back(std::move(field));
    }
    return Json{{"type", "struct"}, {"fields", std::move(fields)}};
  }

  Result<void> check_member(Json& parent, const char* id_key, const char* type_key) {
    const int64_t id = number_at(parent, id_key);
    Json& type = parent[type_key];
    const std::string kind = type.is_string() ? type.get<std::string>() : text_at(type, "type");
    if (!checked_.types.emplace(id, kind).second) {
      return invalid("two fields have the id ", id);
    }
    if (type.is_string()) {
      const int64_t version = XLFS_TRY(version_of_primitive(kind));
      checked_.format_version = std::max(checked_.format_version, version);
      return {};
    }
    if (kind == "struct") {
      type = XLFS_TRY(check_struct(type));
      return {};
    }
    if (kind == "list") {
      XLFS_TRY(check_shape(type, "a list type",
                           {{"element-id", Shape::kInt}, {"element-required", Shape::kFlag}}));
      return check_member(type, "element-id", "element");
    }
    if (kind != "map") return invalid("the field ", id, " has no valid type");
    XLFS_TRY(check_shape(
        type, "a map type",
        {{"key-id", Shape::kInt}, {"value-id", Shape::kInt}, {"value-required", Shape::kFlag}}));
    XLFS_TRY(check_member(type, "key-id", "key"));
    return check_member(type, "value-id", "value");
  }

  CheckedSchema checked_;
};

// Siblings come before their children, which is the order that clients expect.
void renumber_below(Json& type, std::map<int64_t, int64_t>& ids) {
  const auto assign = [&ids](Json& id) {
    const auto next = static_cast<int64_t>(ids.size() + 1);
    ids[id.get<int64_t>()] = next;
    id = next;
  };
  const std::string kind = text_at(type, "type");
  if (kind == "struct") {
    for (Json& field : type["fields"]) assign(field["id"]);
    for (Json& field : type["fields"]) renumber_below(field["type"], ids);
  } else if (kind == "list") {
    assign(type["element-id"]);
    renumber_below(type["element"], ids);
  } else if (kind == "map") {
    assign(type["key-id"]);
    assign(type["value-id"]);
    renumber_below(type["key"], ids);
    renumber_below(type["value"], ids);
  }
}

Result<void> check_transform(const Json& field, std::string_view what) {
  XLFS_TRY(check_shape(field, what,
                       {{"source-id", Shape::kInt, !has(field, "source-ids")},
                        {"source-ids", Shape::kLongs, kOptional},
                        {"transform", Shape::kText}}));
  const std::string transform = text_at(field, "transform");
  if (is_among(transform, {"identity", "void", "year", "month", "day", "hour"}) ||
      has_positive_argument(transform, "bucket[") ||
      has_positive_argument(transform, "truncate[")) {
    return {};
  }
  return invalid("'", transform, "' is not an Iceberg transform");
}

bool suits(std::string_view transform, std::string_view type) {
  if (is_among(type, {"struct", "list", "map", "variant"}) || type.starts_with("geo")) return false;
  if (transform == "identity") return true;
  if (transform.starts_with("bucket")) return !is_among(type, {"boolean", "float", "double"});
  if (transform.starts_with("truncate")) {
    return is_among(type, {"int", "long", "string", "binary"}) || is_decimal(type);
  }
  return type.starts_with("timestamp") || (type == "date" && transform != "hour");
}

std::optional<int64_t> id_of_like(const Json& field, const Json& specs) {
  for (const Json& spec : specs) {
    for (const Json& other : member_at(spec, "fields")) {
      if (number_at(other, "source-id") == number_at(field, "source-id") &&
          text_at(other, "transform") == text_at(field, "transform")) {
        return number_at(other, "field-id");
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Result<CheckedSchema> check_schema(const Json& schema) {
  return SchemaChecker().run(schema);
}

std::map<int64_t, int64_t> renumber(Json& schema) {
  std::map<int64_t, int64_t> ids;
  renumber_below(schema, ids);
  if (has(schema, "identifier-field-ids")) {
    for (Json& id : schema["identifier-field-ids"]) id = ids[id.get<int64_t>()];
  }
  return ids;
}

Result<Json> check_spec(const Json& spec, const Json& earlier_specs, int64_t last_id) {
  XLFS_TRY(check_shape(spec, "a partition spec", {{"fields", Shape::kObjects}}));
  last_id = highest_id(member_at(spec, "fields"), "field-id", last_id);
  Json fields = Json::array();
  std::set<std::string> names;
  std::set<int64_t> ids;
  for (const Json& given : member_at(spec, "fields")) {
    XLFS_TRY(check_shape(given, "a partition field",
                         {{"name", Shape::kText}, {"field-id", Shape::kInt, kOptional}}));
    XLFS_TRY(check_transform(given, "a partition field"));
    Json field = without_nulls(given);
    if (!has(field, "field-id")) {
      const auto known = id_of_like(field, earlier_specs);
      if (!known && last_id >= INT32_MAX) return invalid("no partition field id is left");
      field["field-id"] = known ? *known : ++last_id;
    }
    const std::string name = text_at(field, "name");
    if (!names.insert(name).second || !ids.insert(number_at(field, "field-id")).second) {
      return invalid("the partition field '", name, "' has the name or id of another");
    }
    fields.push_back(std::move(field));
  }
  return Json{{"fields", std::move(fields)}};
}

Result<Json> check_sort_order(const Json& order) {
  XLFS_TRY(check_shape(order, "a sort order", {{"fields", Shape::kObjects}}));
  Json fields = Json::array();
  for (const Json& field : member_at(order, "fields")) {
    XLFS_TRY(check_transform(field, "a sort field"));
    if (!is_among(text_at(field, "direction"), {"asc", "desc"}) ||
        !is_among(text_at(field, "null-order"), {"nulls-first", "nulls-last"})) {
      return invalid(
          "a sort field needs 'direction' to be asc or desc, and 'null-order' to be nulls-first or "
          "nulls-last");
    }
    fields.push_back(without_nulls(field));
  }
  return Json{{"fields", std::move(fields)}};
}

Result<void> check_sources(const Json& spec_or_order, const CheckedSchema& schema) {
  for (const Json& field : member_at(spec_or_order, "fields")) {
    const std::string transform = text_at(field, "transform");
    if (transform == "void") continue;
    const Json sources = has(field, "source-id") ? Json::array({member_at(field, "source-id")})
                                                 : member_at(field, "source-ids");
    for (const Json& source : sources) {
      const auto type = schema.types.find(source.is_number_integer() ? source.get<int64_t>() : -1);
      if (type == schema.types.end()) {
        return invalid("the partition spec or sort order needs the column ", source.dump(),
                       ", which the current schema lacks");
      }
      if (!suits(transform, type->second)) {
        return invalid("the transform ", transform, " does not take a ", type->second);
      }
    }
  }
  return {};
}

int64_t add_once(Json& list, const char* id_key, Json item, int64_t first_id) {
  for (const Json& other : list) {
    item[id_key] = member_at(other, id_key);
    if (item == other) return number_at(other, id_key);
  }
  const int64_t id = highest_id(list, id_key, first_id - 1) + 1;
  item[id_key] = id;
  list.push_back(std::move(item));
  return id;
}

}  // namespace xlfs::iceberg
