#pragma once

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/s3/routes.h"

// Reads and checks the parts that S3 requests have in common.
namespace xlfs::s3 {

// Whether a peer is delivering a replica. check_headers() has made sure that it may.
bool is_replication(const Call& call);

// The bucket, unless it has been removed and only a snapshot keeps it.
Result<BucketInfo> live_bucket(SiteStore& store, std::string_view name);
// Refuses a client's call on such a removed bucket, which is there only for peers.
Result<void> check_not_removed(Context& context, const Call& call);
// Refuses a key that a client may not write.
Result<void> check_key(std::string_view key);
Result<std::optional<VersionId>> version_parameter(const Call& call);
// A count of at most 1,000, which is also the default.
Result<size_t> page_size(const Call& call, std::string_view parameter);

Error no_such_key();
// Passes on what a lookup found, but turns a delete marker into the error that S3 gives for it.
Result<ObjectVersion> live_version(Result<ObjectVersion> found, const Call& call);
// The live version that the call names, once the mount has settled its changes to the key.
Result<ObjectVersion> requested_version(Context& context, const Call& call);
// Applies the query's "response-" parameters.
void override_headers(const Call& call, http::Headers& headers);

// The user metadata of a new version, less its ETag and labels.
Result<Metadata> new_metadata(const Call& call);

// Whether the ETag is among those that a condition lists.
bool etag_matches(std::string_view list, const ObjectVersion& version);
// Evaluates If-Match and its kin, whose names follow `prefix`. False means "not modified".
Result<bool> check_conditions(const Call& call, std::string_view prefix,
                              const ObjectVersion& version);
// The precondition for a write's If-Match and If-None-Match, or an empty function if it has
// neither.
std::function<Result<void>(const ObjectVersion*)> write_conditions(const Call& call);

// The live version that x-amz-copy-source names, if the caller may read it and the conditions hold.
// An SSE-C version comes as with_customer_key() gives it.
Result<std::shared_ptr<const OpenVersion>> open_copy_source(Context& context, const Call& call);

}  // namespace xlfs::s3
