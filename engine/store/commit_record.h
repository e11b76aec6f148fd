#pragma once

#include "engine/batch.h"
#include "engine/meta/packed_versions.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// What a batch leaves of one key.
struct KeyChange {
  std::string path;
  // Newest first. None: the key is removed.
  std::vector<StoredVersion> versions;
  // After those come the last `kept` entries of `before`, which the batch never decoded. Each
  // online drive has that file, and the new one is staged.
  XlMeta before;
  size_t kept = 0;
  // The plain bytes of inline versions, and of new versions of one small part.
  std::map<VersionId, SharedBytes> payloads;
  // If set, each drive has the new xl.meta flushed under this name in its pending directory, and
  // the log holds neither versions nor inline bytes.
  std::optional<Uuid> staged_meta;
  // Data directories that move in from the pending directory, and out to the trash.
  std::vector<Uuid> installed;
  std::vector<Uuid> retired;

  // Set by pack(), from `versions`.
  std::optional<PackedVersions> packed;
  // Of the new xl.meta.
  uint64_t fingerprint = 0;
  // Not logged: the key is known to have no xl.meta yet.
  bool is_new = false;
  // Not logged: what the key counted toward its bucket's size.
  uint64_t used_bytes_before = 0;

  void pack() { packed.emplace(versions); }
  bool is_removal() const { return versions.empty() && !staged_meta; }
  // The xl.meta of one drive. The kept entries, and inline bytes that are not among the payloads,
  // come from its `old` one.
  std::string file_for(int position, const XlMeta& old = {}) const;
};

struct RemovedBucket {
  std::string name;
  // Its name in the trash.
  Uuid trash;
};

// One batch in the commit log: all that is needed to bring it about, any number of times.
struct CommitRecord {
  CommittedBatch batch;
  uint64_t journal_mark = 0;
  // The drives whose pending directory has what the keys name.
  DriveMask prepared;
  // These take effect in this order.
  std::vector<RemovedBucket> removed_buckets;
  std::vector<std::string> made_buckets;
  std::vector<std::shared_ptr<KeyChange>> keys;
  // How much each bucket grows after that. Absent in records of format 1.
  std::optional<std::map<std::string, int64_t>> growth;

  // The keys must be packed.
  std::string encode() const;
  // Gives packed keys. kUnsupported if a newer xlfs wrote it.
  static Result<CommitRecord> decode(std::string_view bytes);
};

void encode_batch(const CommittedBatch& batch, Encoder& out);
CommittedBatch decode_batch(Decoder& in);

}  // namespace xlfs
