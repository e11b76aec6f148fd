#pragma once

#include "engine/drive/drive_set.h"
#include "engine/meta/xl_meta.h"

namespace xlfs {

// What one drive has as the xl.meta of a key.
struct MetaCopy {
  enum class State {
    // Not asked, or the drive failed.
    kUnknown,
    kAbsent,
    // The key is absent, and another file or directory is in the way of making it.
    kBlocked,
    kDamaged,
    kUnsupported,
    kValid,
  };
  enum class Extent { kEntries, kWithInlineData };

  State state = State::kUnknown;
  XlMeta meta;

  // Fails only if the drive fails, or if it would have to wait and `wait` forbids that.
  static Result<MetaCopy> read(Drive& drive, const std::string& object_path, Extent extent,
                               Drive::Wait wait);
  // Gives a copy that is valid, damaged or unsupported.
  static MetaCopy parse(std::string bytes);

  bool is_valid() const { return state == State::kValid; }
  bool is_absent() const { return state == State::kAbsent || state == State::kBlocked; }
};
using MetaCopies = std::vector<MetaCopy>;

// Which drives have a say on metadata.
struct Electorate {
  int drives = 0;
  DriveMask current;
  // Whether current drives are known to agree. Drives taken over from MinIO are not, until a heal.
  bool verified = false;
};

struct Elected {
  // Has no entries if the key does not exist.
  XlMeta meta;
  // Whether the copy on some drive with a say differs from `meta`.
  bool disputed = false;
};

// Whether all of these drives answered, and have the same entries or none.
bool are_unanimous(const MetaCopies& copies, DriveMask drives);

// Decides the entries of a key from the drives' copies, which are by position. On verified drives
// the copy that most current drives have wins, and in a tie the newer copy. Otherwise each version
// needs its own read quorum, as in MinIO. Fails with kCorrupt if the drives have no sound answer,
// and with kNoQuorum if the answer may depend on drives that did not reply.
Result<Elected> elect(const std::string& object_path, const MetaCopies& copies,
                      const Electorate& electorate);

bool has_inline_shard(const StoredVersion& version, const MetaCopies& copies);
// The bytes of an inline version, if the copies have enough sound shards of it.
std::optional<std::string> decode_inline_data(const StoredVersion& version,
                                              const MetaCopies& copies);

}  // namespace xlfs
