#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "engine/base/time_format.h"

namespace xlfs {

using Json = nlohmann::ordered_json;

// The version in every document of the admin API, and so of --json. Adding a field keeps it.
constexpr int kJsonFormatVersion = 1;

// A whole document: the format's version, and then these fields.
inline Json with_format_version(const Json& fields) {
  Json whole = {{"format_version", kJsonFormatVersion}};
  whole.update(fields);
  return whole;
}

// These give null for what is empty or absent.
inline Json or_null(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

inline Json or_null(const std::optional<Timestamp>& time) {
  return time ? Json(format_rfc3339(*time)) : Json();
}

inline Json or_null(const std::optional<double>& number) {
  return number ? Json(*number) : Json();
}

inline Json seconds_of(const std::optional<std::chrono::nanoseconds>& time) {
  return time ? Json(std::chrono::duration<double>(*time).count()) : Json();
}

// For a limit or a number in which 0 stands for none.
inline Json unless_zero(uint64_t number) {
  return number == 0 ? Json() : Json(number);
}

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
