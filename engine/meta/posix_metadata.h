#pragma once

#include <sys/types.h>

#include "engine/api/object.h"

// A file's mode, owner and extended attributes in the metadata of its version.
namespace xlfs {

// What the user metadata says, in the forms of xlfs, s3fs, rclone, s3cmd, `mc --preserve`,
// and AWS's DataSync and Storage Gateway. What is missing or malformed is empty.
struct PosixFields {
  // Some tools leave the type out.
  std::optional<mode_t> mode;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  // As they are written. They are views of the metadata.
  std::string_view atime;
  std::string_view mtime;
  std::string_view ctime;

  static PosixFields of(const Metadata& user);
};

// Octal with a leading zero is the one form that s3fs and rclone both read.
std::string format_mode(mode_t mode);
// Replaces the key in any letter case.
void set_user_value(Metadata& user, std::string_view key, std::string value);

// A program with this attribute runs with more than its user's rights.
constexpr std::string_view kCapabilityXattr = "security.capability";

// Between extended attributes and the value of keys::kXattrs. Decoding gives nothing for a value
// that is malformed or of a later format, and no attributes for an empty one.
std::optional<Metadata> decode_xattrs(std::string_view value);
void store_xattrs(const Metadata& xattrs, Metadata& system);

// Makes the mode in `user` the one that mode_without_acl() gives, if there is an ACL. A mode that
// differs from that was set by a writer that cannot see the ACL, and first changes it as chmod
// does.
void fit_mode_to_acl(Metadata& user, Metadata& system);

// Erases the forms of other tools that xlfs does not write, for when they have become untrue.
void erase_foreign_posix_fields(Metadata& user);

// Gives a version that replaces `old` the owner, group and permissions that it does not state.
void inherit_access(const ObjectVersion& old, Metadata& user, Metadata& system);

}  // namespace xlfs
