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

Shares split_between_keys(std::span<Shipment> shipments, uint64_t least,
                          const std::function<uint64_t(const Shipment&)>& weight) {
  Shares shares;
  uint64_t gathered = 0;
  for (size_t first = 0, end = 1; first < shipments.size(); ++end) {
    const Shipment& last = shipments[end - 1];
    if (weight) gathered += weight(last);
    if (end == shipments.size() || (gathered >= least && (shipments[end].key != last.key ||
                                                          shipments[end].bucket != last.bucket))) {
      shares.push_back(shipments.subspan(first, end - first));
      first = end;
      gathered = 0;
    }
  }
  return shares;
}

void send_in_parallel(LinkContext& link, const Shares& shares, size_t workers,
                      const std::function<void(std::span<Shipment>)>& send) {
  ThreadPool(std::max<size_t>(workers, 1) - 1).run_all(shares.size(), [&](size_t i) {
    const Traffic::Transfer transfer(link.traffic);
    send(shares[i]);
    return true;
  });
}

}  // namespace xlfs
