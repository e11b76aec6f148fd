#pragma once

#include <nlohmann/json.hpp>

#include "engine/base/result.h"

// JSON without exceptions. The library is slow to compile, so only .cc files include this.
namespace xlfs {

using Json = nlohmann::json;

inline Result<Json> parse_json(std::string_view text) {
  // Copying and printing a value recurse.
  constexpr int kMaxDepth = 32;
  bool too_deep = false;
  const auto limit_depth = [&too_deep](int depth, Json::parse_event_t, const Json&) {
    too_deep = too_deep || depth > kMaxDepth;
    return !too_deep;
  };
  Json value = Json::parse(text, limit_depth, false);
  if (too_deep || value.is_discarded()) {
    return Error{ErrorCode::kInvalidArgument, "the document is not valid JSON"};
  }
  return value;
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

}  // namespace xlfs
