#include "fusefs/mapping/name_escape.h"

#include <algorithm>
#include <optional>

#include "engine/base/digest.h"
#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

constexpr std::string_view kEscapedPrefix = "%xlfs%";
constexpr std::string_view kHashedPrefix = "%xlfs#";
constexpr size_t kMaxFileSegmentBytes = 255;
// This is lower because the segment of a directory marker gets a suffix on the drives.
constexpr size_t kMaxDirectorySegmentBytes = 246;

std::string escape(std::string_view name) {
  std::string segment(kEscapedPrefix);
  while (!name.empty()) {
    const size_t length = utf8_length(name);
    if (length == 0 || name[0] == '%' || name == "_") {
      segment += '%' + to_hex(name.substr(0, 1));
    } else {
      segment += name.substr(0, length);
    }
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return segment;
}

bool needs_escape(std::string_view name);

// Only what segment_for() would write counts as an escape. Anything else stands for itself, so
// that every key that S3 clients can make has a name.
std::optional<std::string> unescape(std::string_view segment) {
  if (!segment.starts_with(kEscapedPrefix)) return std::nullopt;
  std::string name;
  for (std::string_view rest = segment.substr(kEscapedPrefix.size()); !rest.empty();) {
    const bool coded = rest[0] == '%';
    const auto byte = coded ? from_hex(rest.substr(1, 2)) : std::string(1, rest[0]);
    if (!byte || byte->size() != 1) return std::nullopt;
    name += *byte;
    rest.remove_prefix(coded ? 3 : 1);
  }
  const bool is_name = !name.empty() && name != "." && name != ".." &&
                       name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  if (!is_name || escape(name) != segment || !needs_escape(name)) {
    return std::nullopt;
  }
  return name;
}

bool needs_escape(std::string_view name) {
  return !is_valid_segment(name) || name == "xl.meta" || name == ".xlfs.sys" || is_hashed(name) ||
         unescape(name);
}

std::string hashed(std::string_view name) {
  return concat(kHashedPrefix, to_hex(sha256(name)));
}

}  // namespace

std::string segment_for(std::string_view name, bool is_directory) {
  std::string segment = needs_escape(name) ? escape(name) : std::string(name);
  const size_t limit = is_directory ? kMaxDirectorySegmentBytes : kMaxFileSegmentBytes;
  return segment.size() > limit ? hashed(name) : segment;
}

std::vector<std::string> segments_for(std::string_view name) {
  std::vector<std::string> segments{segment_for(name, false)};
  if (segments[0].size() > kMaxDirectorySegmentBytes) segments.push_back(hashed(name));
  // S3 clients can store some of the names that the mount would escape.
  if (segments[0] != name && is_valid_segment(name)) {
    segments.emplace_back(name);
  }
  return segments;
}

bool is_hashed(std::string_view segment) {
  return segment.starts_with(kHashedPrefix) && segment.size() == kHashedPrefix.size() + 64;
}

std::string name_for(std::string_view segment, std::string_view recorded_name) {
  const bool is_name = recorded_name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  if (is_hashed(segment) && is_name && recorded_name.size() > kMaxDirectorySegmentBytes / 4 &&
      hashed(recorded_name) == segment) {
    return std::string(recorded_name);
  }
  return unescape(segment).value_or(std::string(segment));
}

}  // namespace xlfs
