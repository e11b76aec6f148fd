#include "peersync/protocol/xml.h"

#include <algorithm>
#include <pugixml.hpp>

#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr int kMaxDepth = 16;
// Enough for 10,000 parts with their checksums.
constexpr ptrdiff_t kMaxTags = 200000;

// Refuses a NUL, raw or escaped. The parser would end a key there, and so name another key.
bool has_only_characters(std::string_view document) {
  for (size_t at = 0; (at = document.find("&#", at)) != std::string_view::npos;) {
    at += 2;
    std::string_view digits = document.substr(at, 12);
    digits = digits.substr(0, digits.find(';'));
    const bool hex = digits.starts_with('x');
    const auto code = parse_integer<uint32_t>(digits.substr(hex ? 1 : 0), hex ? 16 : 10);
    if (!code || *code == 0 || *code > 0x10ffff) return false;
  }
  return document.find('\0') == std::string_view::npos;
}

bool convert(const pugi::xml_node& node, int depth, XmlElement& element) {
  const std::string_view name = node.name();
  element.name = name.substr(name.find(':') + 1);
  for (const pugi::xml_node& child : node.children()) {
    if (child.type() != pugi::node_element) {
      element.text += child.value();
    } else if (depth == kMaxDepth || !convert(child, depth + 1, element.children.emplace_back())) {
      return false;
    }
  }
  return true;
}

}  // namespace

XmlWriter::XmlWriter(std::string_view root, Namespace space)
    : document_(concat(
          "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<", root,
          space == Namespace::kS3 ? " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">" : ">")),
      open_{root} {}

XmlWriter& XmlWriter::open(std::string_view name) {
  document_.append("<").append(name).append(">");
  open_.push_back(name);
  return *this;
}

XmlWriter& XmlWriter::close() {
  document_.append("</").append(open_.back()).append(">");
  open_.pop_back();
  return *this;
}

XmlWriter& XmlWriter::text(std::string_view text) {
  const auto is_plain = [](char c) {
    return c >= ' ' && c <= '~' && c != '<' && c != '>' && c != '&' && c != '"';
  };
  while (!text.empty()) {
    const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
    const size_t length = plain > 0 ? plain : utf8_length(text);
    const char c = text.front();
    if (length == 0) {
      document_ += "\uFFFD";
    } else if (length == 1 && (c < ' ' || c == '<' || c == '>' || c == '&' || c == '"')) {
      document_ += concat("&#", static_cast<int>(c), ';');
    } else {
      document_ += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return *this;
}

XmlWriter& XmlWriter::add(std::string_view name, std::string_view text) {
  return open(name).text(text).close();
}

XmlWriter& XmlWriter::number(std::string_view name, uint64_t value) {
  return add(name, std::to_string(value));
}

XmlWriter& XmlWriter::flag(std::string_view name, bool value) {
  return add(name, value ? "true" : "false");
}

std::string XmlWriter::finish() {
  while (!open_.empty()) close();
  return std::move(document_);
}

http::Response XmlWriter::response() {
  return xml_response(finish());
}

http::Response xml_response(std::string document) {
  http::Response response{.body = std::move(document)};
  response.headers.add("Content-Type", "application/xml");
  return response;
}

const XmlElement* XmlElement::find(std::string_view child) const {
  for (const XmlElement& element : children) {
    if (element.name == child) return &element;
  }
  return nullptr;
}

std::string_view XmlElement::text_of(std::string_view child) const {
  const XmlElement* element = find(child);
  return element == nullptr ? std::string_view() : element->text;
}

Result<XmlElement> parse_xml(std::string_view document, std::string_view root) {
  // White space is kept as it is, because it may be part of a key.
  constexpr unsigned kOptions = pugi::parse_cdata | pugi::parse_escapes | pugi::parse_ws_pcdata;
  pugi::xml_document parsed;
  XmlElement element;
  if (std::ranges::count(document, '<') > kMaxTags || !has_only_characters(document) ||
      !parsed.load_buffer(document.data(), document.size(), kOptions, pugi::encoding_utf8) ||
      !convert(parsed.document_element(), 1, element) || element.name != root) {
    return api_error(ApiCode::kMalformedXml, "the body is not a valid ", root, " document");
  }
  return element;
}

}  // namespace xlfs
