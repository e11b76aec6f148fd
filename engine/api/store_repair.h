#pragma once

#include <functional>

#include "engine/api/object.h"

// What parity cannot rebuild is fetched from a peer or a backup. The layers above know where such
// copies are, and the store checks them and stores them again. xlfs-healing(7) has the rules.
namespace xlfs {

// The bytes of one version at a peer or in a backup. For one thread at a time.
struct OutsideCopy {
  // For messages: "peer NAME" or "the backup NAME".
  std::string place;
  // Whether its keeper verifies the bytes, and they cannot change on their way here.
  bool is_trusted = false;
  // The SHA-256 that all the bytes must have, or "" if the keeper records none.
  std::string sha256;
  // Fills all of `out`, or fails.
  std::function<Result<void>(uint64_t offset, std::span<char> out)> read;
};

// Finds copies of versions. Thread-safe. A long call ends when the caller's Interruption says so.
class CopySource {
 public:
  virtual ~CopySource() = default;
  // Only copies that are known by their identity to be of this very version.
  virtual std::vector<OutsideCopy> find_copies(const std::string& bucket, const std::string& key,
                                               const ObjectVersion& version) = 0;
};

// The versions that a peer has of one key.
struct OutsideHistory {
  struct Version {
    // It has the metadata that travels between sites, and is never shown as a patch.
    ObjectVersion version;
    bool is_encrypted = false;
  };

  std::string place;
  // Newest first, and never empty.
  std::vector<Version> versions;
  // Whether the peer is known to have every change that this site had.
  bool is_complete = false;
};

// As CopySource, for a key whose metadata is lost.
class HistorySource {
 public:
  virtual ~HistorySource() = default;
  virtual std::optional<OutsideHistory> find_history(const std::string& bucket,
                                                     const std::string& key) = 0;
};

struct RepairSources {
  // In the order in which to try them.
  std::vector<CopySource*> copies;
  // May be null.
  HistorySource* histories = nullptr;
};

// For a reader that has met damage. Both calls may wait for the network, and commit, so hold no
// lock. Thread-safe.
class StoreRepair {
 public:
  virtual ~StoreRepair() = default;
  // Call this when reading a key gives kCorrupt. True if it is worth reading again.
  virtual bool mend_key(std::string_view bucket, std::string_view key) = 0;
  // Call this when reading those bytes of a version fails with an error that is_lost_data(). Gives
  // the same version opened anew, or null if they cannot be mended. The parts that were open before
  // stay damaged.
  virtual std::shared_ptr<const OpenVersion> mend_bytes(std::string_view bucket,
                                                        std::string_view key, const VersionId& id,
                                                        Timestamp stamp, uint64_t offset,
                                                        uint64_t size_bytes) = 0;
};

// Whether a read failed because too few drives gave a sound shard.
inline bool is_lost_data(const Error& error) {
  return error.is(ErrorCode::kCorrupt, ErrorCode::kNoQuorum);
}

// The note of an internal batch that gives a key its metadata back. Whoever has shown that key as
// damaged should read it again.
constexpr std::string_view kRestoredKeyNote = "restored";

}  // namespace xlfs
