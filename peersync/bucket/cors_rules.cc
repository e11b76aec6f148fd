#include "peersync/bucket/cors_rules.h"

#include "peersync/bucket/strict_xml.h"

namespace xlfs {
namespace {

constexpr size_t kMaxCorsRules = 100;
constexpr size_t kMaxCorsBytes = size_t{64} << 10;

bool any_pattern_matches(const std::vector<std::string>& patterns, std::string_view given) {
  const std::string text = to_lower(trim(given));
  return std::ranges::any_of(patterns, [&text](const std::string& spelt) {
    const std::string pattern = to_lower(spelt);
    const size_t star = pattern.find('*');
    if (star == std::string::npos) return text == pattern;
    return text.size() + 1 >= pattern.size() && text.starts_with(pattern.substr(0, star)) &&
           text.ends_with(pattern.substr(star + 1));
  });
}

Result<CorsRule> cors_rule_in(const XmlElement& element) {
  XLFS_TRY(check_children(element, {"ID", "MaxAgeSeconds"},
                          {"AllowedOrigin", "AllowedMethod", "AllowedHeader", "ExposeHeader"}));
  CorsRule rule{.max_age_s = XLFS_TRY(number_in(element, "MaxAgeSeconds", 0, INT32_MAX))};
  for (const XmlElement& child : element.children) {
    if (!child.children.empty()) return malformed(child.name, " takes text, not elements");
    if (child.name == "ID" || child.name == "MaxAgeSeconds") continue;
    const std::string value(trim(child.text));
    XLFS_TRY(check_cors_pattern(value));
    (child.name == "AllowedOrigin"   ? rule.origins
     : child.name == "AllowedMethod" ? rule.methods
     : child.name == "AllowedHeader" ? rule.headers
                                     : rule.exposed_headers)
        .push_back(value);
  }
  if (rule.origins.empty() || rule.methods.empty())
    return malformed("a CORSRule needs an AllowedOrigin and an AllowedMethod");
  for (const std::string& method : rule.methods) {
    if (!contains(std::array{"GET", "PUT", "POST", "DELETE", "HEAD"}, method))
      return api_error(ApiCode::kInvalidRequest, "a method must be GET, PUT, POST, DELETE or HEAD");
  }
  return rule;
}

}  // namespace

bool CorsRule::allows(std::string_view origin, std::string_view method,
                      std::string_view asked_headers) const {
  return contains(methods, method) && any_pattern_matches(origins, origin) &&
         std::ranges::all_of(split(asked_headers, ','), [this](std::string_view name) {
           return trim(name).empty() || any_pattern_matches(headers, name);
         });
}

Result<std::vector<CorsRule>> parse_cors(std::string_view document) {
  const XmlElement root = XLFS_TRY(parse_xml(document, "CORSConfiguration"));
  XLFS_TRY(check_children(root, {}, {"CORSRule"}));
  if (root.children.empty() || root.children.size() > kMaxCorsRules)
    return malformed("a CORS configuration needs from 1 to 100 rules");
  std::vector<CorsRule> rules;
  for (const XmlElement& rule : root.children) rules.push_back(XLFS_TRY(cors_rule_in(rule)));
  return rules;
}

Result<std::string> accept_cors(std::string_view document) {
  if (document.size() > kMaxCorsBytes) return malformed("a CORS configuration may have 64 KiB");
  XLFS_TRY(parse_cors(document));
  return plain_xml(XLFS_TRY(parse_xml(document, "CORSConfiguration")));
}

Result<void> check_cors_pattern(std::string_view pattern) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != ','; };
  if (!pattern.empty() && std::ranges::all_of(pattern, is_plain) &&
      std::ranges::count(pattern, '*') <= 1)
    return {};
  return api_error(ApiCode::kInvalidRequest, "'", printable(pattern),
                   "' must be one origin, method or header, in ASCII, with at most one '*'");
}

}  // namespace xlfs
