#pragma once

#include "engine/parts/flush_list.h"
#include "engine/parts/staging.h"

namespace xlfs {

// Fills the data directory of a new version in the pending directory of each online drive. Parts
// are linked where a drive has their file in the right layout, and encoded where it does not.
// Thread-safe.
class DataDirectoryBuilder {
 public:
  DataDirectoryBuilder(DriveSet& drives, const Staging& staging, Pins& pins)
      : drives_(drives), staging_(staging), pins_(pins) {}

  // The layout that most of the bytes of `parts` already have, if any are in files.
  std::optional<Layout> prevailing_layout(std::span<const PartPtr> parts) const;
  // The bytes of `parts` that cannot be linked.
  uint64_t bytes_to_encode(const Layout& layout, std::span<const PartPtr> parts) const;

  // An ImportedPart must have been imported to this set, in the version's layout.
  // Gives the drives that have the whole directory. It is durable once `unflushed` is flushed.
  Result<DriveMask> build(const StoredVersion& version, std::span<const PartPtr> parts,
                          FlushList& unflushed);

 private:
  struct Link;

  const FilePart* linkable(const Layout& layout, const PartPtr& part) const;
  // Writes the part's file at `path`, and gives the drives where that worked.
  Result<DriveMask> encode(const Layout& layout, const Part& part, const std::string& path,
                           DriveMask drives);
  // Writes a new file for all parts of zeros of this size to link to.
  Result<void> renew_zeros(const Layout& layout, uint64_t size_bytes, DriveMask drives);
  // For each link, gives the drives where it failed. A drive that fails altogether leaves `drives`.
  std::vector<DriveMask> link(const std::string& directory, std::vector<Link> links,
                              DriveMask& drives);

  DriveSet& drives_;
  const Staging& staging_;
  Pins& pins_;
};

}  // namespace xlfs
