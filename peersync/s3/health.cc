#include "peersync/s3/routes.h"

namespace xlfs::s3 {
namespace {

http::Response verdict(bool healthy) {
  return {.status = healthy ? 200 : 503};
}

}  // namespace

Reply probe_live(Context&, Call&) {
  return verdict(true);
}

Reply probe_reads(Context& context, Call&) {
  const StoreStatus status = context.store.status();
  bool can_read = true;
  for (size_t set = 0; set < status.sets.size(); ++set) {
    can_read = can_read && status.count_drives(set, DriveStatus::State::kOnline) >=
                               status.sets[set].read_quorum;
  }
  http::Response response = verdict(can_read);
  response.headers.add("X-Minio-Read-Quorum", concat(status.read_quorum));
  return response;
}

Reply probe_writes(Context& context, Call& call) {
  const StoreStatus status = context.store.status();
  http::Response response = verdict(status.writable);
  // The question is whether the site stays up without this host, and a site has only one.
  if (call.parameter("maintenance") == "true") response.status = 412;
  response.headers.add("X-Minio-Write-Quorum", concat(status.write_quorum));
  return response;
}

}  // namespace xlfs::s3
