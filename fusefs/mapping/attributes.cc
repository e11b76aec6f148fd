#include "fusefs/mapping/attributes.h"

#include <algorithm>
#include <array>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/metadata_codec.h"
#include "engine/meta/posix_metadata.h"
#include "fusefs/mapping/acl.h"

namespace xlfs {
namespace {

constexpr uint32_t kNanosPerSecond = 1000000000;

// AWS's file services write a time as milliseconds or nanoseconds since 1970.
std::optional<FileTime> parse_count(std::string_view text) {
  constexpr size_t kDigitsOfMilliseconds = 13;
  const bool is_in_nanoseconds = text.ends_with("ns");
  if (!is_in_nanoseconds && text.size() != kDigitsOfMilliseconds) return std::nullopt;
  const auto count =
      parse_integer<uint64_t>(text.substr(0, text.size() - (is_in_nanoseconds ? 2 : 0)));
  const uint64_t per_second = is_in_nanoseconds ? kNanosPerSecond : 1000;
  if (!count) return std::nullopt;
  return FileTime{static_cast<int64_t>(*count / per_second),
                  static_cast<uint32_t>(*count % per_second * (kNanosPerSecond / per_second))};
}

std::optional<FileTime> parse_time(std::string_view text) {
  if (const auto time = parse_count(text)) return time;
  // mc writes SECONDS#NANOSECONDS.
  if (const size_t sign = text.find('#'); sign != std::string_view::npos) {
    const auto seconds = parse_integer<int64_t>(text.substr(0, sign));
    const auto rest = parse_integer<uint32_t>(text.substr(sign + 1));
    return seconds && rest && *rest < kNanosPerSecond ? std::optional(FileTime{*seconds, *rest})
                                                      : std::nullopt;
  }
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

// An object whose size does not fit its recorded type is a regular file, so its bytes stay
// readable.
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
  return version != nullptr && PosixFields::of(version->user).mode;
}

uint32_t foreign_metadata_bytes(const ObjectVersion& version) {
  constexpr std::string_view kPrefix = "x-amz-meta-";
  constexpr std::array kOwn = {keys::kMode,  keys::kUid,   keys::kGid,
                               keys::kAtime, keys::kMtime, keys::kCtime};
  size_t bytes = 0;
  for (const auto& [key, value] : version.user) {
    const std::string lower = to_lower(key);
    if (lower.starts_with(kPrefix) && std::ranges::count(kOwn, lower, to_lower) == 0) {
      bytes += key.size() + value.size();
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
  attributes.atime = attributes.mtime = attributes.ctime = defaults.time;
  if (version == nullptr) return attributes;

  const PosixFields fields = PosixFields::of(version->user);
  if (const auto mode = fields.mode) {
    attributes.mode =
        (is_directory ? S_IFDIR : file_type(*mode, version->size_bytes)) | (*mode & 07777);
  }
  attributes.uid = fields.uid.value_or(defaults.uid);
  attributes.gid = fields.gid.value_or(defaults.gid);

  const FileTime stamp = FileTime::of(version->stamp);
  attributes.mtime = parse_time(fields.mtime).value_or(stamp);
  attributes.atime = parse_time(fields.atime).value_or(attributes.mtime);
  attributes.ctime = parse_time(fields.ctime).value_or(stamp);

  attributes.device = parse_integer<uint32_t>(value_of(version->system, keys::kDevice)).value_or(0);
  if (!version->system.contains(keys::kXattrs)) return attributes;
  ObjectVersion fitted{.user = version->user, .system = version->system};
  fit_mode_to_acl(fitted.user, fitted.system);
  const std::optional<Metadata> xattrs = decode_xattrs(value_of(fitted.system, keys::kXattrs));
  // The unreadable attributes may have held an ACL that kept someone out.
  if (!xattrs) attributes.mode &= ~mode_t{S_IRWXG | S_IRWXO};
  attributes.xattrs = xattrs.value_or(Metadata());
  if (const std::string_view acl = value_of(attributes.xattrs, kAccessAcl); is_valid_acl(acl)) {
    set_access_acl(attributes, acl);
  }
  return attributes;
}

void write_attributes(const Attributes& attributes, Metadata& user, Metadata& system) {
  const std::string_view acl = value_of(attributes.xattrs, kAccessAcl);
  const mode_t mode =
      is_valid_acl(acl) ? (attributes.mode & ~0777U) | mode_without_acl(acl) : attributes.mode;
  // Another tool's POSIX fields are erased once outdated, or that tool would restore the old
  // values.
  const PosixFields old = PosixFields::of(user);
  if ((old.mode.value_or(mode) & 07777) != (mode & 07777) ||
      old.uid.value_or(attributes.uid) != attributes.uid ||
      old.gid.value_or(attributes.gid) != attributes.gid ||
      parse_time(old.mtime).value_or(attributes.mtime) != attributes.mtime) {
    erase_foreign_posix_fields(user);
  }
  set_user_value(user, keys::kMode, format_mode(mode));
  set_user_value(user, keys::kUid, concat(attributes.uid));
  set_user_value(user, keys::kGid, concat(attributes.gid));
  set_user_value(user, keys::kAtime, format_time(attributes.atime));
  set_user_value(user, keys::kMtime, format_time(attributes.mtime));
  set_user_value(user, keys::kCtime, format_time(attributes.ctime));
  system.erase(std::string(keys::kDevice));
  if (attributes.device != 0) system.emplace(keys::kDevice, concat(attributes.device));
  store_xattrs(attributes.xattrs, system);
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
