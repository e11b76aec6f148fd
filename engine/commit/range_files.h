#pragma once

#include <set>

#include "engine/drive/drive_set.h"

// Files that are named AFTER-LAST, for the batches that they cover.
namespace xlfs {

// The batch ids above `first`, up to and including `second`.
using BatchRange = std::pair<uint64_t, uint64_t>;

std::string range_file_path(std::string_view directory, BatchRange range);
// The ranges for which any reachable drive has a file in the directory.
std::set<BatchRange> list_range_files(DriveSet& drives, const std::string& directory);

}  // namespace xlfs
