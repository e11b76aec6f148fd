#pragma once

#include "engine/api/object.h"

namespace xlfs {

// Ends the directory name of a key that ends in '/'.
constexpr std::string_view kMarkerSuffix = "__XLDIR__";

// Whether a key may have `name` between two slashes.
bool is_valid_segment(std::string_view name);
// Fails with kInvalidName for a key that the drive format cannot hold. There is no length limit.
Result<void> check_key(std::string_view key);

// The directory of a key on each drive: "BUCKET/KEY".
std::string object_path(std::string_view bucket, std::string_view key);
// The inverse: the bucket and the key.
std::pair<std::string, std::string> split_object_path(std::string_view path);

}  // namespace xlfs
