#include "engine/object.h"

#include "engine/base/text.h"
#include "engine/metadata_keys.h"

namespace xlfs {

bool tells_of_encryption(const Metadata& system) {
  const auto found = system.lower_bound(keys::kEncryptionPrefix);
  return found != system.end() && found->first.starts_with(keys::kEncryptionPrefix);
}

bool Moment::includes(Timestamp stamp, const Metadata& system) const {
  if (origin && Uuid::parse(value_of(system, keys::kOrigin)) == origin) {
    if (const auto made_in = parse_integer<uint64_t>(value_of(system, keys::kBatch))) {
      return BatchId{*made_in} <= batch;
    }
  }
  return stamp <= time;
}

}  // namespace xlfs
