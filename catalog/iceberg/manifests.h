#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs::iceberg {

// A file, as the manifest or manifest list that names it describes it.
struct NamedFile {
  std::string path;
  std::optional<uint64_t> size_bytes;
  // For a manifest, its number of entries, deleted ones included.
  std::optional<uint64_t> entries;
};

// Both fail as avro::read_rows() does. `added_files` is how many files the snapshot says it added.
Result<std::vector<NamedFile>> read_manifest_list(std::string_view bytes, uint64_t added_files);
// Gives the live data and delete files. `entries` is the count that the manifest list states.
Result<std::vector<NamedFile>> read_manifest(std::string_view bytes,
                                             std::optional<uint64_t> entries);

}  // namespace xlfs::iceberg
