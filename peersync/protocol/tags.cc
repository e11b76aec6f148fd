#include "peersync/protocol/tags.h"

#include <algorithm>
#include <cctype>

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/xml.h"

namespace xlfs::s3 {
namespace {

constexpr ApiCode kInvalidTag{"InvalidTag"};
constexpr ApiCode kTooManyTags{"BadRequest"};
constexpr size_t kMaxKeyCharacters = 128;
constexpr size_t kMaxValueCharacters = 256;

// S3 also takes letters outside ASCII. MinIO does not, so such a tag could not reach a MinIO peer.
bool is_tag_text(std::string_view text, size_t max_characters) {
  return text.size() <= max_characters && std::ranges::all_of(text, [](unsigned char c) {
           return (c < 0x80 && std::isalnum(c) != 0) ||
                  std::string_view("+-=._:/@ ").find(static_cast<char>(c)) != std::string::npos;
         });
}

Result<Tags> checked(const http::Parameters& given, size_t max_tags) {
  if (given.size() > max_tags) {
    return api_error(kTooManyTags, "there may be at most ", max_tags, " tags");
  }
  Tags tags;
  for (const auto& [key, value] : given) {
    if (key.empty() || !is_tag_text(key, kMaxKeyCharacters) ||
        !is_tag_text(value, kMaxValueCharacters)) {
      return api_error(kInvalidTag,
                       "a tag's key has 1 to 128 characters and its value up to 256: ASCII "
                       "letters, digits, spaces and +-=._:/@");
    }
    if (!tags.emplace(key, value).second) {
      return api_error(kInvalidTag, "the tag ", key, " is given twice");
    }
  }
  return tags;
}

}  // namespace

Result<Tags> parse_tagging(std::string_view document, size_t max_tags) {
  const XmlElement root = XLFS_TRY(parse_xml(document, "Tagging"));
  const XmlElement* set = root.find("TagSet");
  if (set == nullptr) return api_error(ApiCode::kMalformedXml, "Tagging needs a TagSet");
  http::Parameters given;
  for (const XmlElement& tag : set->children) {
    if (tag.name != "Tag") return api_error(ApiCode::kMalformedXml, "a TagSet holds only Tags");
    given.emplace_back(tag.text_of("Key"), tag.text_of("Value"));
  }
  return checked(given, max_tags);
}

Result<Tags> parse_tag_header(std::string_view header) {
  const auto given = http::parse_query(header);
  if (!given) return api_error(kInvalidTag, "x-amz-tagging must be URL-encoded, as in a=b&c=d");
  return checked(*given, kMaxObjectTags);
}

std::string format_tagging(const Tags& tags) {
  XmlWriter xml("Tagging");
  xml.open("TagSet");
  for (const auto& [key, value] : tags) xml.open("Tag").add("Key", key).add("Value", value).close();
  return xml.finish();
}

std::string format_tag_header(const Tags& tags) {
  return http::format_query({tags.begin(), tags.end()});
}

Tags tags_of(const ObjectVersion& version) {
  const auto stored = http::parse_query(value_of(version.user, keys::kTagging));
  return stored ? Tags(stored->begin(), stored->end()) : Tags();
}

}  // namespace xlfs::s3
