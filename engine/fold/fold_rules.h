#pragma once

#include <map>
#include <set>
#include <span>

#include "engine/meta/version_view.h"

namespace xlfs {

// When a patch is worth rewriting. There are two ways to do that, and neither changes any bytes:
//
// - A *merge* makes one patch of several, so that a version has few layers. Only patches of like
//   size are merged, so each byte is copied a few times however many patches follow it.
// - A *fold* writes anew the parts that the patches have changed, and gives an ordinary version.

// Which entry of a key builds on which.
class LayerGraph {
 public:
  // `entries` are all of the key's, and must outlive the graph.
  explicit LayerGraph(std::span<const StoredVersion> entries);

  // The contents of `top` and of the patches right below it that should become one, or nothing.
  // Below a version that is not current, only supports that nothing else needs are merged. The
  // layer `barrier` is left alone.
  std::set<ContentId> to_merge(const StoredVersion& top, bool is_current,
                               const ContentId& barrier) const;
  // The bytes that `top` keeps on the drives beyond its own data, as far as the entries tell.
  uint64_t overhead_of(const StoredVersion& top) const;
  // Whether all that `top` builds on are supports.
  bool has_only_supports(const StoredVersion& top) const;

 private:
  struct Layer {
    const StoredVersion* entry = nullptr;
    size_t users = 0;
  };

  const Layer* find(const PatchEntry::Base& base) const;
  // All that `top` builds on.
  std::set<const StoredVersion*> below(const StoredVersion& top) const;

  std::map<std::pair<Timestamp, ContentId>, Layer> layers_;
};

// No file with less overhead than this is worth folding.
uint64_t least_overhead_to_fold(uint64_t size_bytes);
// Whether the patches, and the bytes that they have made useless, come to half of what a fold would
// write. That bounds the bytes written for each byte changed, and the extra work of a read.
bool is_worth_folding(const OpenVersion& patched);

}  // namespace xlfs
