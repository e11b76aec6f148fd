#pragma once

#include "peersync/s3/upload_table.h"

// How uploads and their parts are described on the drives.
namespace xlfs::s3 {

std::string encode_upload(const UploadName& name, const Upload& upload);
// Both fail with kCorrupt, or with kUnsupported for a later format.
Result<std::pair<UploadName, Upload>> decode_upload(std::string_view record);

// A part's record holds only its number, ETag and checksum.
std::string encode_part(const UploadedPart& part);
Result<UploadedPart> decode_part(std::string_view record);

}  // namespace xlfs::s3
