#pragma once

#include "peersync/s3/request_fields.h"

// What PUT, copy and multipart uploads share.
namespace xlfs::s3 {

// The length of an object or part that is being uploaded, once it is known to be acceptable.
Result<uint64_t> upload_size(Context& context, const Call& call);

// The id that a peer gives the version that it is writing. Empty for a client's write.
Result<std::optional<VersionId>> replica_id(const Call& call);
Result<Timestamp> replica_stamp(const Call& call);

// Commits `put` under the call's key, honouring its conditions and, given `replica`, the stamp and
// ETag that a peer sent. Gives what was stored.
Result<Change> commit_version(Context& context, const Call& call, PutVersion& put,
                              std::optional<VersionId> replica);

// Adds the headers that name a new version, and the checksum that was verified.
void describe_write(const Call& call, const VersionId& id, http::Headers& headers);

}  // namespace xlfs::s3
