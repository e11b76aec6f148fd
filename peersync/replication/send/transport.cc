#include "peersync/replication/send/transport.h"

#include <algorithm>

#include "engine/base/thread_pool.h"
#include "engine/read/ciphertext.h"

namespace xlfs {

Result<std::shared_ptr<const OpenVersion>> open_shipment(LocalStore& store,
                                                         const Shipment& shipment) {
  auto opened = store.open(shipment.bucket, shipment.key, shipment.version.id);
  if (opened ? (*opened)->version.stamp != shipment.version.stamp
             : opened.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket)) {
    return Error(ErrorCode::kNoSuchVersion, "the version was replaced");
  }
  return as_ciphertext(XLFS_TRY(opened));
}

void share_out(LinkContext& link, std::span<Shipment> shipments, size_t least, size_t workers,
               const std::function<void(std::span<Shipment>)>& send) {
  std::vector<std::span<Shipment>> shares;
  for (size_t first = 0, end = 1; first < shipments.size(); ++end) {
    if (end == shipments.size() ||
        (end - first >= least && (shipments[end].key != shipments[end - 1].key ||
                                  shipments[end].bucket != shipments[end - 1].bucket))) {
      shares.push_back(shipments.subspan(first, end - first));
      first = end;
    }
  }
  ThreadPool(std::max<size_t>(workers, 1) - 1).run_all(shares.size(), [&](size_t i) {
    const Traffic::Transfer transfer(link.traffic);
    send(shares[i]);
    return true;
  });
}

}  // namespace xlfs
