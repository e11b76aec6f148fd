#pragma once

#include "catalog/warehouse/catalog.h"
#include "peersync/http/message.h"

// What a REST request says outside its body. Bad input fails with kInvalidArgument.
namespace xlfs::catalog {

// The decoded segments of a path as it was sent.
Result<std::vector<std::string>> split_path(std::string_view raw_path);
// Levels are joined by the unit separator. "" is the root.
Namespace parse_namespace(std::string_view text);

// The warehouse that a client's `warehouse` stands for, which is its name or s3://NAME.
std::string_view warehouse_named_by(std::string_view setting);

// What the placeholders of a path stand for.
struct PathValues {
  std::string warehouse;
  Name name;
};
// `pattern` is as the spec writes it, such as "/v1/{prefix}/namespaces/{namespace}".
std::optional<PathValues> match_path(std::string_view pattern,
                                     std::span<const std::string> segments);

// Absent if the request lacks the parameter.
Result<std::optional<bool>> flag_in(const http::Request& request, std::string_view name);
// The page has one more name than the client asked for, to tell whether another page follows.
Result<Page> page_in(const http::Request& request);
// Cuts what page_in() added, and gives the token for the next page, if there is one.
std::optional<std::string> end_page(const Page& page, std::vector<std::string>& names);

}  // namespace xlfs::catalog
