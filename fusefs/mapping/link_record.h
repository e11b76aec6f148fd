#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/api/site_store.h"
#include "fusefs/mapping/attributes.h"

namespace xlfs {

constexpr uint64_t kMaxLinkRecordBytes = 256 * kMiB;

// The names of a hard-linked file. It may list keys that have since been replaced.
struct LinkRecord {
  // link() and unlink() change the ctime of all names, but rewrite only this record.
  FileTime ctime;
  std::vector<std::string> keys;
};

std::string encode_link_record(const LinkRecord& record);
std::optional<LinkRecord> decode_link_record(std::string_view bytes);

Result<std::optional<LinkRecord>> read_link_record(const OpenVersion& object);
// Reads the given version of `key`, or else the current one. Gives nothing if there is no record.
Result<std::optional<LinkRecord>> read_link_record(StoreHistory& store, std::string_view bucket,
                                                   std::string_view key,
                                                   std::optional<VersionId> id = {});

}  // namespace xlfs
