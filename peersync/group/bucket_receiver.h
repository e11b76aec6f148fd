#pragma once

#include "peersync/group/remote_site.h"

// Takes the buckets and bucket settings that other sites send.
namespace xlfs {

// Takes a peer's bucket: makes it, unless this site has removed that very bucket, and takes the
// settings that are later than this site's.
Result<void> take_bucket(const SiteContext& site, const BucketInfo& theirs, Writer writer,
                         const Gaps& gaps = {});

// PUT /peer/bucket-ops and /peer/bucket-meta.
Result<void> take_bucket_operation(const SiteContext& site, const http::Request& request);
Result<void> take_minio_setting(const SiteContext& site, const http::Request& request,
                                std::string_view body);

}  // namespace xlfs
