#pragma once

#include "peersync/http/message.h"

namespace xlfs {

// Builds one document, escaping all text.
class XmlWriter {
 public:
  enum class Namespace { kS3, kNone };

  // Element names are neither escaped nor copied, so each must last until its element is closed.
  explicit XmlWriter(std::string_view root, Namespace space = Namespace::kS3);

  XmlWriter& open(std::string_view name);
  XmlWriter& close();
  XmlWriter& add(std::string_view name, std::string_view text);
  XmlWriter& number(std::string_view name, uint64_t value);
  XmlWriter& flag(std::string_view name, bool value);
  XmlWriter& text(std::string_view text);

  // Both close the elements that are still open. The writer cannot be used afterwards.
  std::string finish();
  http::Response response();

 private:
  std::string document_;
  std::vector<std::string_view> open_;
};

http::Response xml_response(std::string document);

struct XmlElement {
  // Without a namespace prefix.
  std::string name;
  std::string text;
  std::vector<XmlElement> children;

  // The first child with this name, or null.
  const XmlElement* find(std::string_view child) const;
  // "" if there is no such child.
  std::string_view text_of(std::string_view child) const;
};

// Fails with MalformedXML unless the root has this name. Expands no declared entities.
Result<XmlElement> parse_xml(std::string_view document, std::string_view root);

}  // namespace xlfs
