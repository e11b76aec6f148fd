#pragma once

#include <cstdint>
#include <optional>

// The daemon's one budget for buffers. Each use has a fixed share of it. A caller that waits for a
// share may hold leases only on shares listed earlier, so no two callers wait for each other.
namespace xlfs {

enum class MemoryUse {
  // Bytes that were written through the mount and are not on the drives or in the store yet.
  kUnsettled,
  // The bytes of small files that are open.
  kOpenFiles,
  // The bodies of requests that are read whole.
  kRequestBodies,
  // The memory that parsing a request body or a stored document takes.
  kParsedDocuments,
  // Blocks that wait for a client to send or take more, which may be long.
  kSlowTransfers,
  // Blocks that wait only for the drives.
  kQuickTransfers,
  // Shards that the drives write while their writer goes on.
  kWriteBehind,
  // Shards that their writer waits for the drives to write.
  kCoding,
  // Shards that were read lately.
  kShardCache,
  // Blocks of compressed parts that were read lately, and where those parts have their blocks.
  kDecompressed,
  // Pages of the index that were read lately.
  kIndexPages,
  // Blocks of a remote store that were read lately.
  kRemoteCache,
};

constexpr uint64_t share_of_memory(MemoryUse use) {
  constexpr uint64_t kMebibyte = uint64_t{1} << 20;
  switch (use) {
    case MemoryUse::kQuickTransfers:
    case MemoryUse::kIndexPages:
      return 8 * kMebibyte;
    case MemoryUse::kCoding:
      return 16 * kMebibyte;
    case MemoryUse::kWriteBehind:
    case MemoryUse::kShardCache:
    case MemoryUse::kDecompressed:
      return 24 * kMebibyte;
    case MemoryUse::kOpenFiles:
      return 32 * kMebibyte;
    case MemoryUse::kUnsettled:
    case MemoryUse::kRequestBodies:
      return 64 * kMebibyte;
    case MemoryUse::kSlowTransfers:
      return 80 * kMebibyte;
    case MemoryUse::kParsedDocuments:
    case MemoryUse::kRemoteCache:
      break;
  }
  return 128 * kMebibyte;
}

// Holds some bytes of one share until it is destroyed. A lease that is larger than the whole share
// is granted when nobody else is using that share.
class MemoryLease {
 public:
  MemoryLease() = default;
  MemoryLease(MemoryLease&& other) noexcept;
  MemoryLease& operator=(MemoryLease&& other) noexcept;
  ~MemoryLease();

  // Waits until the share has room. Callers are served in order of arrival.
  static MemoryLease await(MemoryUse use, uint64_t bytes);
  // Empty if the share has no room now.
  static std::optional<MemoryLease> try_take(MemoryUse use, uint64_t bytes);
  // Accounts for memory that is already in use. The caller must free some while is_overdrawn().
  static MemoryLease overdraw(MemoryUse use, uint64_t bytes);
  static bool is_overdrawn(MemoryUse use);

 private:
  MemoryLease(MemoryUse use, uint64_t bytes) : use_(use), bytes_(bytes) {}

  MemoryUse use_{};
  uint64_t bytes_ = 0;
};

}  // namespace xlfs
