#pragma once

#include "engine/fence.h"
#include "engine/store/local_store.h"
#include "peersync/api/gateway.h"
#include "peersync/s3/upload_table.h"

namespace xlfs::s3 {

// What the S3 routes work on. It must outlive the gateway's use.
struct Context {
  LocalStore& store;
  Fence& fence;
  const Clock& clock;
  UploadTable& uploads;
  // As Service::replication_state.
  std::function<std::string_view(std::string_view, std::string_view, const ObjectVersion&)>
      replication_state;
};

void add_routes(Gateway& gateway, Context& context);

using Reply = Result<http::Response>;

Reply list_buckets(Context& context, Call& call);
Reply make_bucket(Context& context, Call& call);
Reply head_bucket(Context& context, Call& call);
Reply remove_bucket(Context& context, Call& call);
Reply get_location(Context& context, Call& call);
Reply get_versioning(Context& context, Call& call);
Reply put_versioning(Context& context, Call& call);
Reply get_object_lock(Context& context, Call& call);

Reply list_objects(Context& context, Call& call);
Reply list_versions(Context& context, Call& call);

Reply get_object(Context& context, Call& call);
Reply get_tags(Context& context, Call& call);
Reply put_object(Context& context, Call& call);
Reply delete_object(Context& context, Call& call);
Reply delete_objects(Context& context, Call& call);

Reply begin_upload(Context& context, Call& call);
Reply upload_part(Context& context, Call& call);
Reply complete_upload(Context& context, Call& call);
Reply abort_upload(Context& context, Call& call);
Reply list_parts(Context& context, Call& call);
Reply list_uploads(Context& context, Call& call);

}  // namespace xlfs::s3
