#include "catalog/json/shape.h"

#include <algorithm>

namespace xlfs {
namespace {

// Each level of struct in a schema takes three levels of JSON.
constexpr int kMaxDepth = 200;

bool is_long(const Json& value) {
  return value.is_number_integer() &&
         (!value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX);
}

bool fits(const Json& value, Shape shape) {
  const auto all_fit = [&value](Shape inner) {
    return std::ranges::all_of(value, [inner](const Json& item) { return fits(item, inner); });
  };
  switch (shape) {
    case Shape::kText:
      return value.is_string();
    case Shape::kFlag:
      return value.is_boolean();
    case Shape::kInt:
      return is_long(value) && value >= INT32_MIN && value <= INT32_MAX;
    case Shape::kLong:
      return is_long(value);
    case Shape::kObject:
      return value.is_object();
    case Shape::kObjects:
      return value.is_array() && all_fit(Shape::kObject);
    case Shape::kTexts:
      return value.is_array() && all_fit(Shape::kText);
    case Shape::kLongs:
      return value.is_array() && all_fit(Shape::kLong);
    case Shape::kTextMap:
      return value.is_object() && all_fit(Shape::kText);
  }
  return false;
}

std::string_view name_of(Shape shape) {
  switch (shape) {
    case Shape::kText:
      return "a string";
    case Shape::kFlag:
      return "true or false";
    case Shape::kInt:
      return "a 32-bit integer";
    case Shape::kLong:
      return "a 64-bit integer";
    case Shape::kObject:
      return "an object";
    case Shape::kObjects:
      return "a list of objects";
    case Shape::kTexts:
      return "a list of strings";
    case Shape::kLongs:
      return "a list of integers";
    case Shape::kTextMap:
      return "an object of strings";
  }
  return {};
}

}  // namespace

Result<Json> parse_document(std::string_view text) {
  return parse_json(text, kMaxDepth);
}

Result<void> check_shape(const Json& object, std::string_view what,
                         std::initializer_list<FieldShape> fields) {
  if (!object.is_object()) return invalid(what, " must be a JSON object");
  for (const FieldShape& field : fields) {
    const Json& value = member_at(object, field.name);
    if (value.is_null() ? field.is_required : !fits(value, field.shape)) {
      return invalid(what, " needs '", field.name, "' to be ", name_of(field.shape));
    }
  }
  return {};
}

int64_t number_at(const Json& object, const char* name, int64_t otherwise) {
  const Json& value = member_at(object, name);
  return value.is_number_integer() ? value.get<int64_t>() : otherwise;
}

bool has(const Json& object, const char* name) {
  return !member_at(object, name).is_null();
}

Metadata text_map_at(const Json& object, const char* name) {
  Metadata texts;
  const Json& map = member_at(object, name);
  if (!map.is_object()) return texts;
  for (auto item = map.begin(); item != map.end(); ++item) {
    if (item->is_string()) texts[item.key()] = item->get<std::string>();
  }
  return texts;
}

const Json* find_by_id(const Json& list, const char* key, int64_t id) {
  for (const Json& item : list) {
    if (has(item, key) && number_at(item, key) == id) return &item;
  }
  return nullptr;
}

int64_t highest_id(const Json& list, const char* key, int64_t otherwise) {
  for (const Json& item : list) otherwise = std::max(otherwise, number_at(item, key, otherwise));
  return otherwise;
}

void erase_where(Json& list, const std::function<bool(const Json&)>& picks) {
  if (list.is_array()) std::erase_if(list.get_ref<Json::array_t&>(), picks);
}

void keep_last(Json& list, size_t count) {
  if (!list.is_array() || list.size() <= count) return;
  auto& items = list.get_ref<Json::array_t&>();
  items.erase(items.begin(), items.end() - static_cast<ptrdiff_t>(count));
}

Json without_nulls(Json object) {
  if (object.is_object()) {
    std::erase_if(object.get_ref<Json::object_t&>(),
                  [](const auto& field) { return field.second.is_null(); });
  }
  return object;
}

}  // namespace xlfs
