#pragma once

#include <string>
#include <string_view>

#include "engine/api/metadata_keys.h"
#include "engine/api/object.h"

// This folder maps files to objects, and keeps no state. A file's path becomes a key, one segment
// for each name (name_escape.h). Its attributes become the version's metadata (attributes.h), and
// its bytes become parts (content.h). A directory's attributes are in a marker object, and the
// names of a hard-linked file are in a link record. Every key that an S3 client can make has a
// name, and metadata that is missing or malformed gives defaults rather than an error.
//
// A store path is "BUCKET/KEY". The path of a directory ends in '/', and the path of the directory
// of all buckets is empty.
namespace xlfs {

inline std::string_view bucket_of(std::string_view path) {
  return path.substr(0, path.find('/'));
}

inline std::string_view key_of(std::string_view path) {
  return path.substr(path.find('/') + 1);
}

// The key of the object that holds the attributes of `path`.
inline std::string_view object_key_of(std::string_view path) {
  return key_of(path).empty() ? keys::kBucketMarker : key_of(path);
}

inline std::string child_path(std::string_view directory, std::string_view segment,
                              bool is_directory) {
  return concat(directory, segment, is_directory ? "/" : "");
}

inline std::string link_record_key(InodeNumber inode) {
  return concat(keys::kLinkRecordPrefix, static_cast<uint64_t>(inode));
}

}  // namespace xlfs
