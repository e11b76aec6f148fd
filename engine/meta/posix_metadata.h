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
  // The times are unparsed views of the metadata.
  std::string_view atime;
  std::string_view mtime;
  std::string_view ctime;

  static PosixFields of(const Metadata& user);
};

// Octal with a leading zero is the one form that s3fs and rclone both read.
std::string format_mode(mode_t mode);
// Sets the key, and erases any spelling of it in another letter case.
void set_user_value(Metadata& user, std::string_view key, std::string value);

// A program with this attribute runs with more than its user's rights.
constexpr std::string_view kCapabilityXattr = "security.capability";

// These convert between extended attributes and the value of keys::kXattrs. Decoding gives nullopt
// for a value that is malformed or of a later format, and an empty map for an empty value.
std::optional<Metadata> decode_xattrs(std::string_view value);
void store_xattrs(const Metadata& xattrs, Metadata& system);

// If there is an ACL, sets the mode in `user` to what mode_without_acl() gives. If the mode was
// different, a writer that cannot see the ACL has set it, so it is first applied to the ACL as
// chmod would apply it.
void fit_mode_to_acl(Metadata& user, Metadata& system);

// Erases the fields that only other tools write. Call it when their values have become untrue.
void erase_foreign_posix_fields(Metadata& user);

// Gives a new version the owner, group and permissions of `old`, where it states none of its own.
void inherit_access(const ObjectVersion& old, Metadata& user, Metadata& system);

}  // namespace xlfs
