#pragma once

#include "peersync/s3/encryption.h"
#include "peersync/s3/routes.h"

// What the routes of a multipart upload share.
namespace xlfs::s3 {

UploadName name_of(const Call& call);
// The upload that the call names. A client cannot add to a peer's upload, nor pass its own off as a
// replica.
Result<Upload> upload_of(Context& context, const Call& call);
// A stored part as its client knows it. With SSE-C it has no checksum unless the key is given.
UploadedPart as_uploaded(UploadedPart part, const Encryption& encryption);

}  // namespace xlfs::s3
