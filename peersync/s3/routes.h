#pragma once

#include "engine/api/fence.h"
#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/replicator.h"
#include "peersync/s3/upload_table.h"

// The S3 API. add_routes() gives the gateway a route for each call, and the handlers below serve
// them. A header that asks for something that xlfs would not do is refused, never ignored.
//
// S3 and the mount share one store. So a read first has the fence settle the mount's changes to its
// keys, and a write holds the fence's lease around its commit. After releasing the lease, a
// client's write waits for the sync and strict peers. MinIO peers deliver their replicas through
// these same routes; see is_replication().
namespace xlfs::s3 {

// What the S3 routes work on. It must outlive the gateway's use.
struct Context {
  LocalStore& store;
  Fence& fence;
  const Clock& clock;
  UploadTable& uploads;
  Replicator& replicator;

  // BucketFeatures::start() sets the rest, before any request is served.

  // The value of x-amz-expiration for the current version of this bucket and key, or "".
  std::function<std::string(std::string_view, std::string_view, const ObjectVersion&)> expiration;
  // The Batch::note of a client's commit. The event is "Put", "Post", "Copy",
  // "CompleteMultipartUpload", "PutTagging", "DeleteTagging", "PutRetention", "PutLegalHold" or
  // "Delete".
  std::function<std::string(const Call&, std::string_view event)> event_note;
  // Called when a client has read a version. The event is "Get" or "Head".
  std::function<void(const Call&, std::string_view event, const ObjectVersion&)> accessed;
};

// Waits until the sync and strict peers hold what `batch` did to the call's key. Hold no lease.
inline Result<void> wait_for_peers(Context& context, const Call& call, BatchId batch) {
  return context.replicator.confirm_write(batch, call.bucket, call.key, call.request.abandoned);
}

void add_routes(Gateway& gateway, Context& context);

// The rules that MinIO shows for a bucket under site replication: one for each peer.
std::string replication_rules(std::span<const Uuid> peers, std::string_view bucket);

using Reply = Result<http::Response>;

Reply probe_live(Context& context, Call& call);
Reply probe_reads(Context& context, Call& call);
Reply probe_writes(Context& context, Call& call);

Reply list_buckets(Context& context, Call& call);
Reply make_bucket(Context& context, Call& call);
Reply head_bucket(Context& context, Call& call);
Reply remove_bucket(Context& context, Call& call);
Reply get_location(Context& context, Call& call);
Reply get_versioning(Context& context, Call& call);
Reply put_versioning(Context& context, Call& call);

Reply get_policy_status(Context& context, Call& call);
Reply get_replication(Context& context, Call& call);
Reply change_replication(Context& context, Call& call);
Reply get_acl(Context& context, Call& call);
Reply put_acl(Context& context, Call& call);
Reply get_fixed_setting(Context& context, Call& call);

Reply list_objects(Context& context, Call& call);
Reply list_versions(Context& context, Call& call);

Reply get_object(Context& context, Call& call);
Reply get_attributes(Context& context, Call& call);
Reply put_object(Context& context, Call& call);
// put_object() hands over to this if the call names a source.
Reply copy_object(Context& context, Call& call);
Reply post_object(Context& context, Call& call);
Reply delete_object(Context& context, Call& call);
Reply delete_objects(Context& context, Call& call);

Reply get_tags(Context& context, Call& call);
Reply put_tags(Context& context, Call& call);
Reply delete_tags(Context& context, Call& call);
Reply get_retention(Context& context, Call& call);
Reply put_retention(Context& context, Call& call);
Reply get_legal_hold(Context& context, Call& call);
Reply put_legal_hold(Context& context, Call& call);

Reply begin_upload(Context& context, Call& call);
Reply upload_part(Context& context, Call& call);
Reply complete_upload(Context& context, Call& call);
Reply abort_upload(Context& context, Call& call);
Reply list_parts(Context& context, Call& call);
Reply list_uploads(Context& context, Call& call);

}  // namespace xlfs::s3
