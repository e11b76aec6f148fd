#pragma once

#include <functional>
#include <initializer_list>

#include "engine/api/object.h"
#include "peersync/protocol/json.h"

// Documents are checked once, by shape, and then read without further checks. Only .cc files
// include this. All errors are kInvalidArgument.
namespace xlfs {

// As parse_json, but for the depth of nested table schemas.
Result<Json> parse_document(std::string_view text);

enum class Shape {
  kText,
  kFlag,
  // 32 and 64 bits, signed.
  kInt,
  kLong,
  kObject,
  kObjects,
  kTexts,
  kLongs,
  kTextMap,
};

struct FieldShape {
  const char* name;
  Shape shape;
  // Null counts as absent.
  bool is_required = true;
};
constexpr bool kOptional = false;

// `what` names the object in the error. Other fields are allowed.
Result<void> check_shape(const Json& object, std::string_view what,
                         std::initializer_list<FieldShape> fields);

int64_t number_at(const Json& object, const char* name, int64_t otherwise = -1);
bool has(const Json& object, const char* name);
Metadata text_map_at(const Json& object, const char* name);

// The item of a list whose `key` is `id`, or null.
const Json* find_by_id(const Json& list, const char* key, int64_t id);
// `otherwise` if no item's `key` is higher.
int64_t highest_id(const Json& list, const char* key, int64_t otherwise);
// Both leave anything but a list as it is.
void erase_where(Json& list, const std::function<bool(const Json&)>& picks);
void keep_last(Json& list, size_t count);
// Writers differ in whether they spell an absent field as null.
Json without_nulls(Json object);

}  // namespace xlfs
