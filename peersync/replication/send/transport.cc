#include "peersync/replication/send/transport.h"

#include <algorithm>
#include <thread>

namespace xlfs {

Result<std::shared_ptr<const OpenVersion>> open_shipment(LocalStore& store,
                                                         const Shipment& shipment) {
  auto opened = store.open(shipment.bucket, shipment.key, shipment.version.id);
  if (opened ? (*opened)->version.stamp != shipment.version.stamp
             : opened.is(ErrorCode::kNotFound) || opened.is(ErrorCode::kNoSuchBucket)) {
    return Error{ErrorCode::kNoSuchVersion, "the version was replaced"};
  }
  return opened;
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
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    const Traffic::Transfer transfer(link.traffic);
    for (size_t i = next++; i < shares.size(); i = next++) send(shares[i]);
  };
  std::vector<std::jthread> others;
  while (others.size() + 1 < std::min(shares.size(), workers)) others.emplace_back(work);
  work();
}

}  // namespace xlfs
