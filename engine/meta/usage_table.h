#pragma once

#include <span>

#include "engine/api/usage.h"
#include "engine/base/codec.h"
#include "engine/meta/xl_meta.h"

namespace xlfs {

// What some keys hold, or by how much that changes. It has no entry that is all zeros.
struct UsageTable {
  std::map<std::string, BucketUsage, std::less<>> buckets;
  std::map<UsageRow, UsageAmount> rows;

  // `versions` are all entries of the key, or its newest ones up to one that ends_counting().
  static UsageTable of(std::string_view bucket, std::string_view key,
                       std::span<const StoredVersion> versions);
  void add(const UsageTable& other, int sign = 1);

  void encode(Encoder& out) const;
  static UsageTable decode(Decoder& in);
  friend bool operator==(const UsageTable&, const UsageTable&) = default;
};

// What an entry counts for depends on the newer ones. This says whether the entries after this one
// count the same whatever comes before it.
bool ends_counting(const StoredVersion& version);

}  // namespace xlfs
