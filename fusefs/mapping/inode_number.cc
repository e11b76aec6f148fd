#include "fusefs/mapping/inode_number.h"

#include <cstring>

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"

namespace xlfs {

InodeNumber inode_of(std::string_view path, const ObjectVersion* version) {
  if (version != nullptr) {
    const auto recorded = parse_integer<int64_t>(value_of(version->system, keys::kInode));
    if (recorded && *recorded > 1) return InodeNumber{static_cast<uint64_t>(*recorded)};
  }
  // With the stamp, a new file differs from an earlier one that was renamed away and kept its
  // number.
  const bool is_file = version != nullptr && !path.ends_with('/');
  const std::string hash = sha256(concat(path, '\0', is_file ? unix_ns(version->stamp) : 0));
  uint64_t bits = 0;
  std::memcpy(&bits, hash.data(), sizeof bits);
  return inode_from_bits(bits);
}

}  // namespace xlfs
