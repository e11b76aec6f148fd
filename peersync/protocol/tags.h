#pragma once

#include "engine/api/object.h"
#include "peersync/http/syntax.h"

// The tags of objects and buckets, in their three forms: header, XML and stored.
namespace xlfs::s3 {

using Tags = std::map<std::string, std::string, std::less<>>;

constexpr size_t kMaxObjectTags = 10;
constexpr size_t kMaxBucketTags = 50;

// Both refuse too many tags, a repeated key, and a key or value that S3 does not allow.
Result<Tags> parse_tagging(std::string_view document, size_t max_tags);
Result<Tags> parse_tag_header(std::string_view header);

std::string format_tagging(const Tags& tags);
// The form of the x-amz-tagging header, which is also the stored form.
std::string format_tag_header(const Tags& tags);

Tags tags_of(const ObjectVersion& version);

}  // namespace xlfs::s3
