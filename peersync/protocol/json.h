#pragma once

#include <nlohmann/json.hpp>

#include "engine/base/result.h"
#include "engine/base/time_format.h"

// JSON without exceptions. The library is slow to compile, so only .cc files include this.
namespace xlfs {

using Json = nlohmann::json;

// How many values a JSON text has, and how deep they nest. Both are found without parsing it.
struct JsonExtent {
  uint64_t values = 0;
  int64_t depth = 0;
};
JsonExtent measure_json(std::string_view text);

// The depth is limited because copying and printing a value recurse.
Result<Json> parse_json(std::string_view text, int max_depth = 32);

inline Json json_or_null(std::string_view text) {
  auto value = parse_json(text);
  return value ? value.take() : Json();
}

inline std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Null if `object` has no such member, or is no object.
inline const Json& member_at(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

// "" unless the member is a string.
inline std::string text_at(const Json& object, const char* name) {
  const Json& member = member_at(object, name);
  return member.is_string() ? member.get<std::string>() : std::string();
}

// The epoch unless the member is a later time in RFC 3339.
inline Timestamp time_at(const Json& object, const char* name) {
  return std::max(Timestamp(), parse_rfc3339(text_at(object, name)).value_or(Timestamp()));
}

// The strings in a member that is a list. Other items are skipped.
inline std::vector<std::string> texts_at(const Json& object, const char* name) {
  std::vector<std::string> texts;
  for (const Json& item : member_at(object, name)) {
    if (item.is_string()) texts.push_back(item.get<std::string>());
  }
  return texts;
}

// 0 unless the member is a whole number that is not negative.
inline uint64_t count_at(const Json& object, const char* name) {
  const Json& member = member_at(object, name);
  return member.is_number_unsigned() ? member.get<uint64_t>() : 0;
}

}  // namespace xlfs
