#pragma once

#include "engine/api/batch.h"
#include "engine/read/key_change.h"

namespace xlfs {

struct RemovedBucket {
  std::string name;
  // The bucket's name in the trash.
  Uuid trash;
};

// One batch in the commit log: all that is needed to apply it, any number of times.
struct CommitRecord {
  CommittedBatch batch;
  uint64_t journal_mark = 0;
  // For each set that `keys` go to: the drives whose pending directory has the data directories and
  // staged files that they name.
  BySet<DriveMask> prepared;
  // These three are applied in this order.
  std::vector<RemovedBucket> removed_buckets;
  std::vector<std::string> made_buckets;
  std::vector<std::shared_ptr<KeyChange>> keys;
  // How many bytes each bucket grows by, counted after any removal or making of buckets.
  std::map<std::string, int64_t> growth;
  // The like change to the usage. A record of an older format has none.
  std::optional<UsageTable> usage;

  // Whether applying it changes anything on that set.
  bool touches(SetId set) const;
  // The keys must be packed.
  std::string encode() const;
  // Gives packed keys. kUnsupported if a newer xlfs wrote it.
  static Result<CommitRecord> decode(std::string_view bytes);
};

void encode_batch(const CommittedBatch& batch, Encoder& out);
CommittedBatch decode_batch(Decoder& in);

}  // namespace xlfs
