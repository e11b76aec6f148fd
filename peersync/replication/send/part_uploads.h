#pragma once

#include "peersync/replication/send/version_forms.h"

namespace xlfs {

// Sends an xlfs peer the parts that it has asked for, ahead of the next offer of their versions.
// Several go at once, because one TCP connection cannot fill a long, fast link. Not thread-safe.
class PartUploads {
 public:
  using Failures = std::map<const Shipment*, Error>;

  explicit PartUploads(LinkContext& link) : link_(link) {}

  // Queues the parts of `form` that are in `missing`. A part that two versions share goes once.
  void add(const Shipment& shipment, const VersionForm& form, const std::set<PartId>& missing);
  // Empties the queue. If that takes minutes, some parts stay unsent, and the peer asks for them
  // again. At least one part of each version is tried.
  Failures send();

 private:
  struct Upload {
    const Shipment* shipment;
    PartInfo info;
    PartPtr part;
    // A part of the same version that the peer has by then, and lays this one out like.
    std::optional<PartId> like;
  };

  Result<void> upload(const Upload& one);

  LinkContext& link_;
  const SteadyTime began_ = steady_now();
  std::set<PartId> queued_;
  // The first of each version's parts, and all the others.
  std::vector<Upload> leaders_;
  std::vector<Upload> followers_;
};

}  // namespace xlfs
