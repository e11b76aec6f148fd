#pragma once

#include <vector>

#include "engine/base/result.h"
#include "engine/base/uuid.h"

namespace xlfs {

constexpr std::string_view kUsualSetAlgorithm = "SIPMOD+PARITY";
// What MinIO used before 2020.
constexpr std::string_view kOldestSetAlgorithm = "CRCMOD";

// What .minio.sys/format.json says.
struct DriveFormat {
  Uuid deployment;
  // Every drive of the set, by position.
  std::vector<Uuid> drives;
  int position = 0;
  // Every set of the pool, with `drives` among them.
  std::vector<std::vector<Uuid>> sets{drives};
  // MinIO's name for the hash that gives a key its set.
  std::string algorithm{kUsualSetAlgorithm};
};

// kUnsupported for a deployment that xlfs cannot serve, kCorrupt for anything else.
Result<DriveFormat> parse_format_json(std::string_view text);
std::string to_format_json(const DriveFormat& format);

}  // namespace xlfs
