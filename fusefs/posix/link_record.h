#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fusefs/posix/attributes.h"

namespace xlfs {

// The names of a hard-linked file. It may list keys that have since been replaced.
struct LinkRecord {
  // link() and unlink() change the ctime of all names, but rewrite only this record.
  FileTime ctime;
  std::vector<std::string> keys;
};

std::string encode_link_record(const LinkRecord& record);
std::optional<LinkRecord> decode_link_record(std::string_view bytes);

}  // namespace xlfs
