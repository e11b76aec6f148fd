#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace xlfs {

// The segments that a directory may have in the store, besides those of its entries in memory. They
// are known only for a directory that the mount made, until another writer changes it. Copying a
// tree then needs no read to find that a name is free.
class StoredSegments {
 public:
  void start_empty() { hashes_.emplace(); }
  void lose_track() { hashes_.reset(); }

  void add(std::string_view segment) {
    if (!hashes_ || may_have(segment)) return;
    if (hashes_->size() == kMaxSegments) return lose_track();
    const uint32_t hash = hash_of(segment);
    hashes_->insert(std::lower_bound(hashes_->begin(), hashes_->end(), hash), hash);
  }

  bool may_have(std::string_view segment) const {
    return !hashes_ || std::binary_search(hashes_->begin(), hashes_->end(), hash_of(segment));
  }

 private:
  static constexpr size_t kMaxSegments = 16384;

  static uint32_t hash_of(std::string_view segment) {
    return static_cast<uint32_t>(std::hash<std::string_view>()(segment));
  }

  // Sorted. Absent if the segments are not known.
  std::optional<std::vector<uint32_t>> hashes_;
};

}  // namespace xlfs
