#pragma once

#include <functional>
#include <initializer_list>

#include "engine/api/object.h"
#include "peersync/protocol/json.h"

// check_shape() checks that an object has the fields that a caller needs, with the right types. The
// caller then reads them with the accessors below and in protocol/json.h, which never throw, and
// give a default for anything absent. So each document is checked once, and unknown fields pass.
// All errors are kInvalidArgument. Only .cc files include this, since the JSON library is slow.
namespace xlfs {

// Works as parse_json() does, but allows the depth that nested table schemas need.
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
// Both do nothing if `list` is not a list.
void erase_where(Json& list, const std::function<bool(const Json&)>& picks);
void keep_last(Json& list, size_t count);
// Writers differ in whether they spell an absent field as null.
Json without_nulls(Json object);

}  // namespace xlfs
