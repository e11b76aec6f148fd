#include "catalog/rest/paths.h"

#include <algorithm>

#include "peersync/http/syntax.h"

namespace xlfs::catalog {
namespace {

constexpr uint32_t kUsualPageSize = 1000;

}  // namespace

Result<std::vector<std::string>> split_path(std::string_view raw_path) {
  if (raw_path.ends_with('/')) raw_path.remove_suffix(1);
  std::vector<std::string> segments;
  for (const std::string_view segment : split(raw_path, '/')) {
    // Java's client encodes a path as a form is encoded.
    auto decoded = http::decode_component(segment);
    if (!decoded) return invalid("the path has a '%' without two hex digits");
    segments.push_back(std::move(*decoded));
  }
  return segments;
}

Namespace parse_namespace(std::string_view text) {
  if (text.empty()) return {};
  const auto levels = split(text, '\x1f');
  return {levels.begin(), levels.end()};
}

std::string_view warehouse_named_by(std::string_view setting) {
  for (const std::string_view scheme : {"s3://", "s3a://", "s3n://"}) {
    if (setting.starts_with(scheme)) setting.remove_prefix(scheme.size());
  }
  if (setting.ends_with('/')) setting.remove_suffix(1);
  return setting;
}

std::optional<PathValues> match_path(std::string_view pattern,
                                     std::span<const std::string> segments) {
  const auto expected = split(pattern.substr(1), '/');
  if (expected.size() != segments.size()) return std::nullopt;
  PathValues values;
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].empty()) return std::nullopt;
    if (expected[i] == "{prefix}") {
      values.warehouse = segments[i];
    } else if (expected[i] == "{namespace}") {
      values.name.space = parse_namespace(segments[i]);
    } else if (expected[i].starts_with('{')) {
      values.name.leaf = segments[i];
    } else if (expected[i] != segments[i]) {
      return std::nullopt;
    }
  }
  return values;
}

Result<std::optional<bool>> flag_in(const http::Request& request, std::string_view name) {
  const std::string value = to_lower(request.parameter(name));
  if (value.empty()) return std::optional<bool>();
  if (value == "true" || value == "false") return std::optional(value == "true");
  return invalid(name, " must be true or false");
}

Result<Page> page_in(const http::Request& request) {
  if (!request.query.contains("pageToken")) return Page{};
  const auto after = from_hex(request.parameter("pageToken"));
  if (!after) return invalid("pageToken must be empty, or the one that the last page gave");
  const std::string_view size = request.parameter("pageSize");
  const size_t limit = size.empty() ? kUsualPageSize : parse_integer<uint32_t>(size).value_or(0);
  if (limit == 0) return invalid("pageSize must be a whole number of at least 1");
  return Page{*after, limit + 1};
}

std::optional<std::string> end_page(const Page& page, std::vector<std::string>& names) {
  if (names.size() < page.limit) return std::nullopt;
  names.resize(page.limit - 1);
  return to_hex(names.back());
}

}  // namespace xlfs::catalog
