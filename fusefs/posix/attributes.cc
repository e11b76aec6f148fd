#include "fusefs/posix/attributes.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/metadata_codec.h"
#include "engine/metadata_keys.h"
#include "fusefs/posix/acl.h"

namespace xlfs {
namespace {

constexpr uint32_t kNanosPerSecond = 1000000000;
constexpr uint64_t kXattrFormat = 1;

bool same_key(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

// Other writers spell these keys in lower case.
std::string_view user_value(const Metadata& user, std::string_view key) {
  for (const auto& [name, value] : user) {
    if (same_key(name, key)) return trim(value);
  }
  return {};
}

void set_user_value(Metadata& user, std::string_view key, std::string value) {
  std::erase_if(user, [key](const auto& entry) { return same_key(entry.first, key); });
  user.emplace(key, std::move(value));
}

// s3fs writes decimal. rclone writes octal, which has six digits for a file.
std::optional<mode_t> parse_mode(std::string_view text) {
  const bool octal = text.starts_with('0') || text.size() == 6;
  const auto mode = parse_integer<mode_t>(text, octal ? 8 : 10);
  return mode && *mode <= (S_IFMT | 07777) ? mode : std::nullopt;
}

// Octal with a leading zero is the one form that both read.
std::string format_mode(mode_t mode) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0%o", mode);
  return text.data();
}

std::optional<FileTime> parse_time(std::string_view text) {
  const size_t dot = text.find('.');
  const auto seconds = parse_integer<int64_t>(text.substr(0, dot));
  if (!seconds) {
    const auto time = parse_rfc3339(text);
    return time ? std::optional(FileTime::of(*time)) : std::nullopt;
  }
  if (dot == std::string_view::npos) return FileTime{*seconds, 0};
  std::string digits(text.substr(dot + 1, 9));
  digits.resize(9, '0');
  const auto nanoseconds = parse_integer<uint32_t>(digits);
  if (!nanoseconds) return std::nullopt;
  if (!text.starts_with('-') || *nanoseconds == 0) return FileTime{*seconds, *nanoseconds};
  if (*seconds == INT64_MIN) return std::nullopt;
  return FileTime{*seconds - 1, kNanosPerSecond - *nanoseconds};
}

std::string format_time(FileTime time) {
  const bool counts_back = time.seconds < 0 && time.nanoseconds != 0;
  const std::string fraction =
      zero_padded(counts_back ? kNanosPerSecond - time.nanoseconds : time.nanoseconds, 9);
  if (counts_back) return concat('-', -(time.seconds + 1), '.', fraction);
  return concat(time.seconds, '.', fraction);
}

// A type that the object cannot be must not hide its bytes.
mode_t file_type(mode_t mode, uint64_t size_bytes) {
  if (S_ISLNK(mode) && size_bytes > 0 && size_bytes < 4096) return S_IFLNK;
  const bool special = S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
  return special && size_bytes == 0 ? mode & S_IFMT : S_IFREG;
}

}  // namespace

FileTime FileTime::of(Timestamp time) {
  const int64_t ns = unix_ns(time);
  const int64_t rest = ns % kNanosPerSecond;
  if (rest >= 0) return {ns / kNanosPerSecond, static_cast<uint32_t>(rest)};
  return {ns / kNanosPerSecond - 1, static_cast<uint32_t>(rest + kNanosPerSecond)};
}

bool has_posix_metadata(const ObjectVersion* version) {
  return version != nullptr && parse_mode(user_value(version->user, keys::kMode));
}

uint32_t foreign_metadata_bytes(const ObjectVersion& version) {
  constexpr std::string_view kPrefix = "x-amz-meta-";
  constexpr std::array kOwn = {keys::kMode,  keys::kUid,   keys::kGid,
                               keys::kAtime, keys::kMtime, keys::kCtime};
  size_t bytes = 0;
  for (const auto& entry : version.user) {
    const std::string_view key = entry.first;
    const auto is_key = [key](std::string_view own) { return same_key(key, own); };
    if (same_key(key.substr(0, kPrefix.size()), kPrefix) &&
        std::none_of(kOwn.begin(), kOwn.end(), is_key)) {
      bytes += key.size() + entry.second.size();
    }
  }
  return static_cast<uint32_t>(bytes);
}

Attributes read_attributes(const ObjectVersion* version, bool is_directory,
                           const DefaultOwner& defaults) {
  Attributes attributes{.mode = is_directory ? S_IFDIR | (0777 & ~defaults.umask)
                                             : S_IFREG | (0666 & ~defaults.umask),
                        .uid = defaults.uid,
                        .gid = defaults.gid};
  if (version == nullptr) return attributes;

  const Metadata& user = version->user;
  if (const auto mode = parse_mode(user_value(user, keys::kMode))) {
    attributes.mode =
        (is_directory ? S_IFDIR : file_type(*mode, version->size_bytes)) | (*mode & 07777);
  }
  attributes.uid = parse_integer<uid_t>(user_value(user, keys::kUid)).value_or(defaults.uid);
  attributes.gid = parse_integer<gid_t>(user_value(user, keys::kGid)).value_or(defaults.gid);
  const FileTime stamp = FileTime::of(version->stamp);
  attributes.mtime = parse_time(user_value(user, keys::kMtime)).value_or(stamp);
  attributes.atime = parse_time(user_value(user, keys::kAtime)).value_or(attributes.mtime);
  attributes.ctime = parse_time(user_value(user, keys::kCtime)).value_or(stamp);
  attributes.device = parse_integer<uint32_t>(value_of(version->system, keys::kDevice)).value_or(0);
  Decoder xattrs(value_of(version->system, keys::kXattrs));
  if (xattrs.number() == kXattrFormat) attributes.xattrs = decode_metadata(xattrs);
  // A writer that cannot see the ACL may have changed the mode, or dropped it.
  if (const std::string_view acl = value_of(attributes.xattrs, kAccessAcl); is_valid_acl(acl)) {
    if (has_posix_metadata(version)) {
      set_permissions(attributes, attributes.mode);
    } else {
      set_access_acl(attributes, acl);
    }
  }
  return attributes;
}

void write_attributes(const Attributes& attributes, Metadata& user, Metadata& system) {
  set_user_value(user, keys::kMode, format_mode(attributes.mode));
  set_user_value(user, keys::kUid, concat(attributes.uid));
  set_user_value(user, keys::kGid, concat(attributes.gid));
  set_user_value(user, keys::kAtime, format_time(attributes.atime));
  set_user_value(user, keys::kMtime, format_time(attributes.mtime));
  set_user_value(user, keys::kCtime, format_time(attributes.ctime));
  system.erase(std::string(keys::kDevice));
  system.erase(std::string(keys::kXattrs));
  if (attributes.device != 0) system.emplace(keys::kDevice, concat(attributes.device));
  if (!attributes.xattrs.empty()) {
    Encoder out;
    encode_metadata(out.number(kXattrFormat), attributes.xattrs);
    system.emplace(keys::kXattrs, out.take());
  }
}

void encode(Encoder& out, FileTime time) {
  out.signed_number(time.seconds).number(time.nanoseconds);
}

void encode(Encoder& out, const Attributes& attributes) {
  out.number(attributes.mode).number(attributes.uid).number(attributes.gid);
  out.number(attributes.device);
  encode(out, attributes.atime);
  encode(out, attributes.mtime);
  encode(out, attributes.ctime);
  encode_metadata(out, attributes.xattrs);
}

FileTime decode_file_time(Decoder& in) {
  const int64_t seconds = in.signed_number();
  const uint64_t nanoseconds = in.number();
  if (nanoseconds >= kNanosPerSecond) in.fail();
  return {seconds, static_cast<uint32_t>(nanoseconds % kNanosPerSecond)};
}

Attributes decode_attributes(Decoder& in) {
  return {.mode = static_cast<mode_t>(in.number()),
          .uid = static_cast<uid_t>(in.number()),
          .gid = static_cast<gid_t>(in.number()),
          .device = in.number(),
          .atime = decode_file_time(in),
          .mtime = decode_file_time(in),
          .ctime = decode_file_time(in),
          .xattrs = decode_metadata(in)};
}

}  // namespace xlfs
