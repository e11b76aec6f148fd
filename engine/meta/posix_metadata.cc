#include "engine/meta/posix_metadata.h"

#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "engine/api/metadata_keys.h"
#include "engine/meta/acl_codec.h"
#include "engine/meta/metadata_codec.h"

namespace xlfs {
namespace {

constexpr uint64_t kXattrFormat = 1;
constexpr std::array<std::string_view, 2> kPackedKeys = {"X-Amz-Meta-Mc-Attrs",
                                                         "X-Amz-Meta-S3cmd-Attrs"};
constexpr std::array<std::string_view, 6> kKeysOfAws = {
    "X-Amz-Meta-File-Permissions", "X-Amz-Meta-File-Owner", "X-Amz-Meta-File-Group",
    "X-Amz-Meta-File-Atime",       "X-Amz-Meta-File-Mtime", "X-Amz-Meta-File-Ctime"};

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

// s3cmd and mc pack all fields into one, as "gid:0/mode:33188/...".
std::string_view packed_value(const Metadata& user, std::string_view name) {
  for (const std::string_view key : kPackedKeys) {
    const std::string_view packed = user_value(user, key);
    if (packed.empty()) continue;
    for (const std::string_view field : split(packed, '/')) {
      if (field.starts_with(concat(name, ':'))) return field.substr(name.size() + 1);
    }
  }
  return {};
}

// `own` is the key that xlfs writes, and `of_aws` that of AWS's file services.
std::string_view posix_value(const Metadata& user, std::string_view own, std::string_view of_aws) {
  std::string_view value = user_value(user, own);
  if (value.empty()) value = packed_value(user, to_lower(own.substr(own.rfind('-') + 1)));
  return value.empty() ? user_value(user, of_aws) : value;
}

std::optional<mode_t> parse_mode(std::string_view text, int base) {
  const auto mode = parse_integer<mode_t>(text, base);
  return mode && *mode <= (S_IFMT | 07777) ? mode : std::nullopt;
}

// s3fs, s3cmd and mc write decimal. rclone writes octal, which has six digits for a file.
std::optional<mode_t> mode_in(const Metadata& user) {
  const std::string_view text = posix_value(user, keys::kMode, "");
  if (text.empty()) return parse_mode(user_value(user, "X-Amz-Meta-File-Permissions"), 8);
  return parse_mode(text, text.starts_with('0') || text.size() == 6 ? 8 : 10);
}

}  // namespace

PosixFields PosixFields::of(const Metadata& user) {
  return {mode_in(user),
          parse_integer<uid_t>(posix_value(user, keys::kUid, "X-Amz-Meta-File-Owner")),
          parse_integer<gid_t>(posix_value(user, keys::kGid, "X-Amz-Meta-File-Group")),
          posix_value(user, keys::kAtime, "X-Amz-Meta-File-Atime"),
          posix_value(user, keys::kMtime, "X-Amz-Meta-File-Mtime"),
          posix_value(user, keys::kCtime, "X-Amz-Meta-File-Ctime")};
}

std::string format_mode(mode_t mode) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0%o", mode);
  return text.data();
}

void set_user_value(Metadata& user, std::string_view key, std::string value) {
  std::erase_if(user, [key](const auto& entry) { return same_key(entry.first, key); });
  user.emplace(key, std::move(value));
}

std::optional<Metadata> decode_xattrs(std::string_view value) {
  if (value.empty()) return Metadata();
  Decoder in(value);
  if (in.number() != kXattrFormat) return std::nullopt;
  Metadata xattrs = decode_metadata(in);
  return in.ok() ? std::optional(std::move(xattrs)) : std::nullopt;
}

void store_xattrs(const Metadata& xattrs, Metadata& system) {
  system.erase(std::string(keys::kXattrs));
  if (xattrs.empty()) return;
  Encoder out;
  encode_metadata(out.number(kXattrFormat), xattrs);
  system.emplace(keys::kXattrs, out.take());
}

void fit_mode_to_acl(Metadata& user, Metadata& system) {
  if (!system.contains(keys::kXattrs)) return;
  std::optional<Metadata> xattrs = decode_xattrs(value_of(system, keys::kXattrs));
  const std::optional<mode_t> mode = mode_in(user);
  if (!mode || !xattrs || !is_valid_acl(value_of(*xattrs, kAccessAcl))) return;
  std::string& acl = xattrs->find(kAccessAcl)->second;
  const mode_t changed = (*mode ^ mode_without_acl(acl)) & 0777;
  if (changed == 0) return;
  // `chmod u+x` must not take away the rights of users whom the writer cannot see.
  const bool is_owner_only = (changed & ~mode_t{S_IRWXU}) == 0;
  set_mode_of_acl(
      acl, is_owner_only ? (mode_of_acl(acl) & ~mode_t{S_IRWXU}) | (*mode & S_IRWXU) : *mode);
  set_user_value(user, keys::kMode, format_mode((*mode & ~0777U) | mode_without_acl(acl)));
  store_xattrs(*xattrs, system);
}

void erase_foreign_posix_fields(Metadata& user) {
  std::erase_if(user, [](const auto& entry) {
    const auto is_key = [&entry](std::string_view key) { return same_key(entry.first, key); };
    return std::ranges::any_of(kPackedKeys, is_key) || std::ranges::any_of(kKeysOfAws, is_key);
  });
}

void inherit_access(const ObjectVersion& old, Metadata& user, Metadata& system) {
  const PosixFields had = PosixFields::of(old.user);
  const PosixFields has = PosixFields::of(user);
  if (had.uid && !has.uid) set_user_value(user, keys::kUid, concat(*had.uid));
  if (had.gid && !has.gid) set_user_value(user, keys::kGid, concat(*had.gid));
  // A symlink's permissions mean nothing.
  if (has.mode || (had.mode && S_ISLNK(*had.mode))) return;
  if (had.mode) {
    // New contents make a regular file, which inherits no setuid, setgid or sticky bit.
    const mode_t mode = S_ISDIR(*had.mode) ? *had.mode : S_IFREG | (*had.mode & 0777);
    set_user_value(user, keys::kMode, format_mode(mode));
  }
  auto xattrs = decode_xattrs(value_of(old.system, keys::kXattrs));
  if (!xattrs || system.contains(keys::kXattrs)) return;
  xattrs->erase(std::string(kCapabilityXattr));
  store_xattrs(*xattrs, system);
}

}  // namespace xlfs
