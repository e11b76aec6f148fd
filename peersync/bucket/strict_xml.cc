#include "peersync/bucket/strict_xml.h"

#include <algorithm>

namespace xlfs {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return contains(names, name);
}

void write_children(const XmlElement& parent, XmlWriter& out) {
  for (const XmlElement& child : parent.children) {
    out.open(child.name);
    if (!child.children.empty()) {
      write_children(child, out);
    } else {
      out.text(is_among(child.name, {"Prefix", "Key", "Value"}) ? child.text : trim(child.text));
    }
    out.close();
  }
}

}  // namespace

Result<void> check_children(const XmlElement& element, std::initializer_list<std::string_view> once,
                            std::initializer_list<std::string_view> many) {
  if (!trim(element.text).empty()) {
    return malformed(element.name, " takes elements, not text");
  }
  for (const XmlElement& child : element.children) {
    // Such text could not be stored as it is, so the rule would come to mean something else.
    if (!is_utf8(child.text)) return malformed(child.name, " is not valid UTF-8");
    if (is_among(child.name, many)) continue;
    if (!is_among(child.name, once)) {
      return malformed(element.name, " has no element named ", child.name);
    }
    if (element.find(child.name) != &child) {
      return malformed(element.name, " takes only one ", child.name);
    }
  }
  return {};
}

Result<std::optional<uint64_t>> number_in(const XmlElement& element, std::string_view child,
                                          uint64_t least, uint64_t most) {
  if (element.find(child) == nullptr) return std::optional<uint64_t>();
  const auto number = parse_integer<uint64_t>(trim(element.text_of(child)));
  if (number && *number >= least && *number <= most) return number;
  return invalid(child, " must be a whole number from ", least, " to ", most);
}

Result<bool> flag_in(const XmlElement& element, std::string_view child) {
  if (element.find(child) == nullptr) return false;
  const std::string value = to_lower(trim(element.text_of(child)));
  if (value == "true" || value == "false") return value == "true";
  return malformed(child, " must be true or false");
}

std::string plain_xml(const XmlElement& root) {
  XmlWriter out(root.name);
  write_children(root, out);
  return out.finish();
}

}  // namespace xlfs
