#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace xlfs {

using Json = nlohmann::ordered_json;

// The version in every document of the admin API, and so of --json. Adding a field keeps it.
constexpr int kJsonFormatVersion = 1;

// Plain ASCII, which is safe on a terminal. Bytes that are not UTF-8 become U+FFFD.
inline std::string to_text(const Json& document, int indent = -1) {
  return document.dump(indent, ' ', true, Json::error_handler_t::replace);
}

// The text of a JSON string, or "" for null.
inline std::string text(const Json& value) {
  return value.is_null() ? std::string() : value.get<std::string>();
}

// An RFC 3339 time without its fraction of a second, for people.
inline std::string to_the_second(const Json& time) {
  return text(time).substr(0, 19) + 'Z';
}

}  // namespace xlfs
