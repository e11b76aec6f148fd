#pragma once

#include <initializer_list>

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/xml.h"

// Strict reading of a bucket's configuration, since an ignored element could widen a rule.
namespace xlfs {

Error malformed(const auto&... why) {
  return api_error(ApiCode::kMalformedXml, why...);
}

// MalformedXML unless each child is named in `once` and appears once, or is named in `many`.
Result<void> check_children(const XmlElement& element, std::initializer_list<std::string_view> once,
                            std::initializer_list<std::string_view> many = {});

// Absent if there is no such child. Fails unless it is a whole number within the bounds.
Result<std::optional<uint64_t>> number_in(const XmlElement& element, std::string_view child,
                                          uint64_t least, uint64_t most);
// False if there is no such child.
Result<bool> flag_in(const XmlElement& element, std::string_view child);

// Writes `root` in S3's namespace, without indentation. It trims all text but the users' own.
std::string plain_xml(const XmlElement& root);

}  // namespace xlfs
