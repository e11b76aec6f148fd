#pragma once

#include <optional>
#include <vector>

#include "engine/patch/composed_part.h"
#include "peersync/replication/send/transport.h"

namespace xlfs {

// The parts in which a version is offered.
struct VersionForm {
  std::vector<PartInfo> infos;
  std::vector<PartPtr> parts;
  std::optional<Patch> patch;
};

// The ways to offer one version to an xlfs peer, from the cheapest to the one that always works.
//
// Each site folds by itself, so only a version's content id means the same on both. A version that
// has one is offered as a patch to something that the peer should have. If the peer lacks that
// after all, the next way is tried:
//
// 1. A patch that changes nothing, if the peer has the same content under another version.
// 2. The patch as it is stored here, if it builds on the version before it.
// 3. The difference from an earlier version, which is worked out now.
// 4. The whole version.
class VersionForms {
 public:
  // The store and the shipment must outlive this object.
  VersionForms(LocalStore& store, const Shipment& shipment,
               std::shared_ptr<const OpenVersion> open);

  // Gives nothing if the next way takes too long to work out at this pace.
  Result<std::optional<VersionForm>> next(Pace pace);

 private:
  enum class Way { kSameContent, kAsStored, kDifference, kWhole };

  bool has_same_content() const;
  bool builds_on_known() const;
  VersionForm patch_of(std::span<const Slice> slices) const;
  VersionForm whole() const;

  LocalStore& store_;
  const Shipment& shipment_;
  const std::shared_ptr<const OpenVersion> open_;
  // The earlier versions that are still to be tried, oldest first.
  std::span<const KnownVersion> earlier_;
  Way way_;
  int differences_tried_ = 0;
};

}  // namespace xlfs
