#pragma once

#include "engine/drive/drive.h"

namespace xlfs {

constexpr uint32_t kCheckedFormatVersion = 1;
constexpr size_t kCheckedOverheadBytes = 24;

// Wraps `payload` with its four-letter `kind`, the format version, its length and a checksum.
std::string wrap_checked(std::string_view kind, std::string_view payload);
// Gives a view of the payload, and ignores bytes after the checksum. Fails with kUnsupported if a
// newer xlfs wrote the file, and with kCorrupt if it is damaged.
Result<std::string_view> unwrap_checked(std::string_view kind, std::string_view bytes);

// A twin file holds one small payload twice, and is rewritten in place one copy at a time. So it
// needs no free space, and outlasts a torn write or a rotten copy. The write is durable.
Result<void> write_twin_file(Drive& drive, const std::string& path, std::string_view kind,
                             std::string_view payload);
Result<std::string> read_twin_file(Drive& drive, const std::string& path, std::string_view kind);

}  // namespace xlfs
