#pragma once

#include "engine/commit/key_loader.h"
#include "engine/commit/key_plan.h"
#include "engine/parts/part_importer.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// Chooses the erasure set that has a key after a batch, on a site of several, and lays the key's
// versions out for that set. The key must be locked.
//
// All versions of a key are in one set, since they share parts by hard link. Among the sets that
// may have the key, and that have room, the choice is the one to which the fewest bytes must be
// copied. So a renamed file stays in its pool, a new one goes where its parts were staged, and a
// file that outgrows a full pool moves to another with its history.
class KeyPlacer {
 public:
  // The references must outlive the placer.
  struct Wiring {
    const Pools& pools;
    PoolStaging& staging;
    const PartImporter& importer;
    VersionOpener& opener;
  };
  // What the drives had of the key before the batch.
  struct Before {
    XlMeta meta;
    KeyPlace place;
    std::vector<SetId> blocked_on;
  };

  KeyPlacer(const Wiring& wiring, const Bucket& bucket, KeyPlan& plan, const Before& before);

  // `uses_reserve` says whether the writer may take the space that is held in reserve.
  Result<SetId> place(bool uses_reserve);
  Result<SetId> place_on(SetId target);

 private:
  // The bytes that `target` would have to be given, and how many of those it would have to copy.
  struct Cost {
    uint64_t bytes = 0;
    uint64_t copied_bytes = 0;
  };

  bool stays_as_it_is(const StoredVersion& version, SetId target) const;
  Cost cost_on(SetId target, std::span<const StoredVersion> versions) const;
  bool has_room(SetId target, Cost cost, bool uses_reserve) const;
  Result<KeyPlan::NewData> data_of(const StoredVersion& version);
  // The key's own part on `target` that has the bytes of `part`, or else `part` itself.
  PartPtr twin_on(SetId target, const PartPtr& part);
  Layout layout_on(SetId target, std::span<const PartPtr> parts) const;

  const Wiring wiring_;
  const Bucket& bucket_;
  KeyPlan& plan_;
  const Before& before_;
  const std::string path_;
  // The parts in files that the key had on its home set, by id. Filled only if the batch brings
  // parts of another set, as a file does that was open while its key moved.
  std::map<PartId, PartPtr> own_parts_;
};

}  // namespace xlfs
