#include "engine/meta/key_name.h"

#include <algorithm>
#include <array>

#include "engine/drive/long_names.h"

namespace xlfs {
namespace {

// Unicode's White_Space characters.
constexpr std::array<std::string_view, 25> kWhiteSpace = {
    "\t",     "\n",     "\v",     "\f",     "\r",     " ",      "\xc2\x85", "\u00a0", "\u1680",
    "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",   "\u2007", "\u2008",
    "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};

std::string_view skip_white_space(std::string_view text) {
  for (;;) {
    const auto* const space =
        std::ranges::find_if(kWhiteSpace, [&](auto s) { return text.starts_with(s); });
    if (space == kWhiteSpace.end()) return text;
    text.remove_prefix(space->size());
  }
}

bool is_dots(std::string_view name) {
  if (name.empty() || (name.front() > '.' && static_cast<uint8_t>(name.front()) < 0x80))
    return false;
  name = skip_white_space(name);
  if (!name.starts_with('.')) return false;
  return skip_white_space(name.substr(name.starts_with("..") ? 2 : 1)).empty();
}

// Why `name` cannot be a segment of a key, or null if it can.
const char* fault_in(std::string_view name) {
  if (name.empty()) return "it has an empty segment";
  if (name.find('\0') != std::string_view::npos) return "it holds a NUL";
  if (!is_utf8(name)) return "it is not UTF-8";
  if (is_dots(name)) return "a segment is . or ..";
  if (name.ends_with(kMarkerSuffix)) return "a segment ends in __XLDIR__";
  if (is_start_of_long_name(name)) return "a long segment ends in __XLMORE__";
  return nullptr;
}

}  // namespace

bool is_valid_segment(std::string_view name) {
  return name.find('/') == std::string_view::npos && fault_in(name) == nullptr;
}

Result<void> check_key(std::string_view key) {
  const bool is_marker = key.ends_with('/');
  const char* fault = nullptr;
  for (std::string_view rest = key.substr(0, key.size() - (is_marker ? 1 : 0)); fault == nullptr;) {
    const size_t slash = rest.find('/');
    fault = fault_in(rest.substr(0, slash));
    if (slash == std::string_view::npos) break;
    rest.remove_prefix(slash + 1);
  }
  if (fault == nullptr) return {};
  return Error(ErrorCode::kInvalidName, "the key \"", key, "\" is not valid: ", fault);
}

std::string object_path(std::string_view bucket, std::string_view key) {
  if (!key.ends_with('/')) return concat(bucket, "/", key);
  return concat(bucket, "/", key.substr(0, key.size() - 1), kMarkerSuffix);
}

std::pair<std::string, std::string> split_object_path(std::string_view path) {
  const size_t slash = path.find('/');
  if (slash == std::string_view::npos) return {std::string(path), ""};
  std::string key(path.substr(slash + 1));
  if (key.ends_with(kMarkerSuffix)) key.replace(key.size() - kMarkerSuffix.size(), key.npos, "/");
  return {std::string(path.substr(0, slash)), std::move(key)};
}

Result<void> check_bucket_name(std::string_view name) {
  const auto refuse = [&](std::string_view rule) {
    return Error(ErrorCode::kInvalidName, "\"", name, "\" is not a bucket name: ", rule);
  };
  if (name.size() < 3 || name.size() > 63) return refuse("use 3 to 63 characters");
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string_view::npos) {
    return refuse("use only lower-case letters, digits, dots and hyphens");
  }
  const auto labels = split(name, '.');
  for (const std::string_view label : labels) {
    if (label.empty() || label.front() == '-' || label.back() == '-') {
      return refuse("put a letter or digit at each end and on both sides of a dot");
    }
  }
  if (labels.size() == 4 && name.find_first_not_of("0123456789.") == std::string_view::npos) {
    return refuse("it looks like an IP address");
  }
  if (name == "minio") return refuse("it is reserved");
  return {};
}

}  // namespace xlfs
