#pragma once

#include <functional>
#include <set>

#include "engine/meta/xl_meta.h"

namespace xlfs {

// What the drives alone cannot give back of one key.
struct KeyLoss {
  // The data directories that are named by the entries whose bytes are lost, inline or not.
  std::set<Uuid> directories;
  bool has_lost_metadata = false;
  // If the metadata is lost: what newest_entries_in() makes of its remains.
  std::vector<XlMeta::Header> newest_entries;

  bool empty() const { return directories.empty() && !has_lost_metadata; }
};

// Fetches what it can of the loss at an object path, and gives how many versions it has stored.
// `cancelled` may be empty.
using LossFetcher = std::function<uint64_t(const std::string& path, const KeyLoss& loss,
                                           const std::function<bool()>& cancelled)>;

}  // namespace xlfs
