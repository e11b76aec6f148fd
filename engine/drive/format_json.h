#pragma once

#include <vector>

#include "engine/base/result.h"
#include "engine/base/uuid.h"

namespace xlfs {

// What .minio.sys/format.json says.
struct DriveFormat {
  Uuid deployment;
  // Every drive of the set, by position.
  std::vector<Uuid> drives;
  int position = 0;
};

// kUnsupported for a deployment that xlfs cannot serve, kCorrupt for anything else.
Result<DriveFormat> parse_format_json(std::string_view text);
std::string to_format_json(const DriveFormat& format);

}  // namespace xlfs
