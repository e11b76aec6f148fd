#include "engine/drive/format_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/drive/drive_mask.h"

namespace xlfs {
namespace {

constexpr size_t kLargestBytes = 1 << 20;

Error damaged() {
  return Error(ErrorCode::kCorrupt, "its format.json is damaged");
}

Result<Uuid> parse_id(const nlohmann::json& value) {
  const auto id = Uuid::parse(value.get<std::string>());
  if (!id) return damaged();
  return *id;
}

Result<DriveFormat> interpret(const nlohmann::json& json) {
  const auto kind = json.at("format").get<std::string>();
  if (kind == "fs") {
    return Error(ErrorCode::kUnsupported,
                 "it is in MinIO's old file system mode; copy its buckets over S3 instead");
  }
  if (kind != "xl" && kind != "xl-single") return damaged();
  const auto& xl = json.at("xl");
  if (json.at("version") != "1" || xl.at("version") != "3") {
    return Error(ErrorCode::kUnsupported,
                 "its format.json is of a version that xlfs does not know; mount the deployment by "
                 "its S3 URL instead");
  }
  const auto& sets = xl.at("sets");
  if (!sets.is_array() || !sets.at(0).is_array()) return damaged();
  DriveFormat format{.deployment = XLFS_TRY(parse_id(json.at("id"))), .sets = {}};
  format.algorithm = xl.value("distributionAlgo", format.algorithm);
  if (format.algorithm != kUsualSetAlgorithm && format.algorithm != "SIPMOD" &&
      format.algorithm != kOldestSetAlgorithm) {
    return Error(ErrorCode::kUnsupported,
                 "its MinIO spreads keys in a way that xlfs does not know; mount the deployment by "
                 "its S3 URL instead");
  }
  const Uuid self = XLFS_TRY(parse_id(xl.at("this")));
  for (const auto& set : sets) {
    if (!set.is_array() || set.size() != sets.at(0).size()) return damaged();
    std::vector<Uuid>& ids = format.sets.emplace_back();
    for (const auto& drive : set) ids.push_back(XLFS_TRY(parse_id(drive)));
    if (contains(ids, self)) format.drives = ids;
  }
  if (format.drives.empty() || format.drives.size() > kMaxDrives) return damaged();
  format.position =
      static_cast<int>(std::ranges::find(format.drives, self) - format.drives.begin());
  return format;
}

}  // namespace

Result<DriveFormat> parse_format_json(std::string_view text) {
  if (text.size() > kLargestBytes) return damaged();
  try {
    return interpret(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception&) {
    return damaged();
  }
}

std::string to_format_json(const DriveFormat& format) {
  std::string sets;
  for (const std::vector<Uuid>& set : format.sets) {
    std::string drives;
    for (const Uuid& id : set) drives += concat(drives.empty() ? "\"" : ",\"", id.str(), "\"");
    sets += concat(sets.empty() ? "[" : ",[", drives, "]");
  }
  return concat(R"({"version":"1","format":")", format.drives.size() == 1 ? "xl-single" : "xl",
                R"(","id":")", format.deployment.str(), R"(","xl":{"version":"3","this":")",
                format.drives[format.position].str(), R"(","sets":[)", sets,
                R"(],"distributionAlgo":")", format.algorithm, R"("}})");
}

}  // namespace xlfs
