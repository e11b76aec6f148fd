#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>

#include "engine/api/object.h"
#include "engine/base/codec.h"

namespace xlfs {

// Wider than Timestamp, because a program may set any time.
struct FileTime {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  static FileTime of(Timestamp time);
  friend bool operator==(const FileTime&, const FileTime&) = default;
  friend auto operator<=>(const FileTime&, const FileTime&) = default;
};

struct Attributes {
  // Includes the type bits.
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  uint64_t device = 0;
  FileTime atime;
  FileTime mtime;
  FileTime ctime;
  Metadata xattrs;

  friend bool operator==(const Attributes&, const Attributes&) = default;
};

// What an object without POSIX metadata shows.
struct DefaultOwner {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t umask = 022;
  // The time shown for a directory that has no marker, in a bucket whose age is not known.
  FileTime time;
};

// Reads what xlfs or another tool wrote. What is missing or malformed comes from `defaults` and the
// stamp. `version` is null for a directory without a marker.
Attributes read_attributes(const ObjectVersion* version, bool is_directory,
                           const DefaultOwner& defaults);
bool has_posix_metadata(const ObjectVersion* version);
// The size of the user metadata that write_attributes() leaves alone.
uint32_t foreign_metadata_bytes(const ObjectVersion& version);

// Replaces the POSIX keys of `user` and `system`, and leaves the others.
void write_attributes(const Attributes& attributes, Metadata& user, Metadata& system);

void encode(Encoder& out, FileTime time);
void encode(Encoder& out, const Attributes& attributes);
FileTime decode_file_time(Decoder& in);
Attributes decode_attributes(Decoder& in);

}  // namespace xlfs
