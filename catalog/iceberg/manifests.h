#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs::iceberg {

// A file as the one above it describes it.
struct NamedFile {
  std::string path;
  std::optional<uint64_t> size_bytes;
  // Of a manifest, deleted ones included.
  std::optional<uint64_t> entries;
};

// Both fail as avro::read_rows does. `added_files` is how many its snapshot says it added.
Result<std::vector<NamedFile>> read_manifest_list(std::string_view bytes, uint64_t added_files);
// The data and delete files that are live. `entries` is what the manifest list says it holds.
Result<std::vector<NamedFile>> read_manifest(std::string_view bytes,
                                             std::optional<uint64_t> entries);

}  // namespace xlfs::iceberg
