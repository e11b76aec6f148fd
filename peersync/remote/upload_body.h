#pragma once

#include "engine/api/object.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

constexpr std::string_view kCrcHeader = "x-amz-checksum-crc32c";

// CRC-32C is far quicker, but not every store verifies it.
enum class BodyCheck { kMd5, kCrc32c };

// Makes these parts the body of `request`, with a checksum for the store to verify. A short body is
// read now, and a long one as it is sent.
Result<void> set_body(S3Request& request, const std::vector<PartPtr>& parts, BodyCheck check);

uint64_t total_bytes(const std::vector<PartPtr>& parts);

}  // namespace xlfs::remote
