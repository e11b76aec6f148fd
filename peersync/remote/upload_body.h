#pragma once

#include "engine/api/object.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

// Makes these parts the body of `request`, with a checksum for the store to verify. A short body is
// read now, and a long one as it is sent.
Result<void> set_body(S3Request& request, const std::vector<PartPtr>& parts);

uint64_t total_bytes(const std::vector<PartPtr>& parts);

}  // namespace xlfs::remote
