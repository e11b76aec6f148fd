#include "engine/crypto/key_context.h"

#include <nlohmann/json.hpp>

namespace xlfs {
namespace {

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const std::string_view one = text.substr(0, std::max<size_t>(utf8_length(text), 1));
    text.remove_prefix(one.size());
    if (const size_t named = std::string_view("\"\\\n\r\t").find(one[0]); named != one.npos) {
      quoted += {'\\', "\"\\nrt"[named]};
    } else if (static_cast<uint8_t>(one[0]) < ' ' || one == "<" || one == ">" || one == "&") {
      quoted += concat("\\u00", to_hex(one));
    } else if (one == "\u2028" || one == "\u2029") {
      quoted += one == "\u2028" ? "\\u2028" : "\\u2029";
    } else {
      quoted += one;
    }
  }
  return quoted + '"';
}

}  // namespace

std::string sealing_path(std::string_view bucket, std::string_view key) {
  if (key.empty()) return std::string(bucket);
  if (key.ends_with('/')) key.remove_suffix(1);
  return concat(bucket, '/', key);
}

Metadata key_context(std::string_view bucket, std::string_view key, Metadata given) {
  given.emplace(bucket, sealing_path(bucket, key));
  return given;
}

std::string format_string_map(const Metadata& pairs) {
  std::string members;
  for (const auto& [name, value] : pairs)
    members += concat(members.empty() ? "" : ",", json_string(name), ':', json_string(value));
  return concat('{', members, '}');
}

std::optional<Metadata> parse_string_map(std::string_view json) {
  const auto parsed = nlohmann::json::parse(json, nullptr, false);
  if (!parsed.is_object()) return std::nullopt;
  Metadata pairs;
  for (const auto& member : parsed.items()) {
    if (!member.value().is_string()) return std::nullopt;
    pairs.emplace(member.key(), member.value().get<std::string>());
  }
  return pairs;
}

}  // namespace xlfs
