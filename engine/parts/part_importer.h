#pragma once

#include "engine/parts/pool_staging.h"

namespace xlfs {

// Copies parts from one erasure set to another, so that a version there can link them. Thread-safe.
//
// A copy is named for its bytes and its layout. So a part that many versions share is copied once,
// and is shared again on the other set. Copies of shared parts are kept in a directory of their own
// for as long as any pool is being drained, even across a crash. Other copies last while they are
// pinned.
class PartImporter {
 public:
  struct Wanted {
    PartPtr source;
    Layout layout;
  };

  // The references must outlive the importer.
  PartImporter(PoolStaging& staging, Pins& pins) : staging_(staging), pins_(pins) {}

  // The layout on `target` for parts that have the layout `source` now. Parts that share a file
  // have one layout, and so get one.
  Layout layout_on(SetId target, const Layout& source) const;
  // Equal for two parts that have the same stored bytes. Reads the first few of them.
  static Result<std::string> identity_of(const Part& part);
  // Whether `target` has kept a copy of the part, because other versions share it.
  bool has_shared_copy(SetId target, const Wanted& wanted) const;

  // Gives an ImportedPart for each of `wanted`. The copies are flushed. `cancelled` may be empty.
  Result<std::vector<PartPtr>> import(SetId target, std::span<const Wanted> wanted,
                                      const std::function<bool()>& cancelled = {}) const;

 private:
  bool is_shared(const Part& part) const;

  PoolStaging& staging_;
  Pins& pins_;
};

}  // namespace xlfs
