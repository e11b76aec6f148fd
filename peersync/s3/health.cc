#include <algorithm>

#include "engine/base/text.h"
#include "peersync/s3/routes.h"

namespace xlfs::s3 {
namespace {

struct Quorums {
  int online = 0;
  int read = 0;
  int write = 0;
  bool writable = false;
};

Quorums quorums_of(LocalStore& store) {
  const StoreStatus status = store.status();
  const int data = static_cast<int>(status.drives.size()) - status.parity;
  const auto online = std::count_if(status.drives.begin(), status.drives.end(), [](auto& drive) {
    return drive.state == DriveStatus::State::kOnline;
  });
  return {static_cast<int>(online), data, data + (data == status.parity ? 1 : 0), status.writable};
}

http::Response verdict(bool healthy) {
  return {.status = healthy ? 200 : 503};
}

}  // namespace

Reply probe_live(Context&, Call&) {
  return verdict(true);
}

Reply probe_reads(Context& context, Call&) {
  const Quorums quorums = quorums_of(context.store);
  http::Response response = verdict(quorums.online >= quorums.read);
  response.headers.add("X-Minio-Read-Quorum", concat(quorums.read));
  return response;
}

Reply probe_writes(Context& context, Call& call) {
  const Quorums quorums = quorums_of(context.store);
  http::Response response = verdict(quorums.writable);
  // The question is whether the site stays up without this host, and a site has only one.
  if (call.parameter("maintenance") == "true") response.status = 412;
  response.headers.add("X-Minio-Write-Quorum", concat(quorums.write));
  return response;
}

}  // namespace xlfs::s3
