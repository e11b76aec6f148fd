#pragma once

#include <string>
#include <string_view>

#include "engine/base/text.h"

// Where things are on a drive. xlfs-formats(5) describes each.
namespace xlfs::paths {

constexpr const char* kFormatJson = ".minio.sys/format.json";
constexpr const char* kPoolList = ".minio.sys/pool.bin";
constexpr const char* kMinioScratch = ".minio.sys/tmp";
constexpr const char* kSentinel = ".minio.sys/tmp/xlfs-sentinel";

constexpr const char* kPrivate = ".xlfs.sys";
constexpr const char* kState = ".xlfs.sys/state";
constexpr const char* kPools = ".xlfs.sys/pools";
constexpr const char* kRecovered = ".xlfs.sys/recovered";
constexpr const char* kFaults = ".xlfs.sys/faults";
constexpr const char* kLogs = ".xlfs.sys/logs";
constexpr const char* kIndex = ".xlfs.sys/index";
constexpr const char* kStaged = ".xlfs.sys/staged";
constexpr const char* kPending = ".xlfs.sys/pending";
constexpr const char* kTrash = ".xlfs.sys/trash";
constexpr const char* kZeros = ".xlfs.sys/zeros";
constexpr const char* kShared = ".xlfs.sys/shared";
constexpr const char* kBallast = ".xlfs.sys/ballast";
constexpr const char* kSetAside = ".xlfs.sys/set-aside";

constexpr std::string_view kXlMeta = "xl.meta";

inline std::string join(std::string_view directory, std::string_view name) {
  return directory.empty() ? std::string(name) : concat(directory, "/", name);
}

// "" for a name in the root.
inline std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(slash == std::string_view::npos ? "" : path.substr(0, slash));
}

// Where one of the paths above was moved when its epoch ended.
inline std::string set_aside(uint64_t epoch, std::string_view directory) {
  return concat(kSetAside, "/epoch-", epoch, directory.substr(directory.rfind('/')));
}

inline std::string log_directory(uint64_t epoch, std::string_view name) {
  return concat(kLogs, "/", epoch, "/", name);
}

}  // namespace xlfs::paths
