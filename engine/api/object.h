#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/metadata_keys.h"
#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "engine/base/uuid.h"

namespace xlfs {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

// The unit of erasure coding in what xlfs writes.
constexpr uint64_t kBlockBytes = kMiB;
// S3's limits. Only the last part of an object may be smaller than kMinPartBytes.
constexpr uint64_t kMinPartBytes = 5 * kMiB;
constexpr size_t kMaxParts = 10000;
constexpr uint64_t kMaxObjectBytes = kGiB * 1024 * 5;

// The nil id is S3's null version.
struct VersionId : Uuid {};
// Names the bytes of a part, across versions, keys and sites. The nil id means all zeros.
struct PartId : Uuid {};

// Names all the bytes of a version, across keys and sites, however each site stores them.
struct ContentId : Uuid {};
// Counts a site's batches from 1, in commit order.
enum class BatchId : uint64_t {};
// Never 0 or 1, and below 2^63.
enum class InodeNumber : uint64_t {};

inline InodeNumber inode_from_bits(uint64_t bits) {
  return InodeNumber{bits >> 1 < 2 ? 2 : bits >> 1};
}

using Metadata = std::map<std::string, std::string, std::less<>>;

// The value of `key`, or "" if it is absent.
inline std::string_view value_of(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

inline void set_value(Metadata& metadata, std::string_view key, std::string_view value) {
  metadata.insert_or_assign(std::string(key), std::string(value));
}

// Does nothing if `from` lacks the key.
inline void copy_value(const Metadata& from, Metadata& to, std::string_view key) {
  if (const auto found = from.find(key); found != from.end()) set_value(to, key, found->second);
}

struct PartInfo {
  uint32_t number = 0;
  uint64_t size_bytes = 0;
  PartId id;
};

// A version may be stored as a *patch*: a table that says where each run of its bytes comes from,
// which is an earlier version, a hole or new bytes. Those earlier versions are its *bases*.
struct PatchSummary {
  // The size of the version without its holes.
  uint64_t data_bytes = 0;
  // The size of the table and the new bytes.
  uint64_t own_bytes = 0;
  std::vector<ContentId> bases;
};

// One entry of a key's history.
struct ObjectVersion {
  VersionId id;
  Timestamp stamp;
  bool delete_marker = false;
  // As a client sees it.
  uint64_t size_bytes = 0;
  std::vector<PartInfo> parts;
  // xl.meta's MetaUsr and MetaSys. metadata_keys.h names the keys.
  Metadata user;
  Metadata system;
  // Nil unless the bytes were first stored as a patch. The parts of such a version are this site's
  // own affair, and change when it is folded.
  ContentId content;
  // Set while the version is stored as a patch. Until it is opened, it then shows as one part.
  std::optional<PatchSummary> patch;
};

// Equal for versions that are known to have the same bytes.
ContentId content_of(const ObjectVersion& version);
uint64_t data_bytes_of(const ObjectVersion& version);

bool tells_of_encryption(const Metadata& system);
// Whether the drives hold the version encrypted. Even then, its sizes, ETag, checksum and parts are
// shown in their plain form.
inline bool is_encrypted(const ObjectVersion& version) {
  return tells_of_encryption(version.system);
}

// Whether MinIO encrypted it as SSE-KMS. Its ETag is then no digest of its bytes.
inline bool is_sse_kms(const Metadata& system) {
  return system.contains(keys::kKmsObjectKey);
}

// A promotion opens a term. Later terms have greater ids, and 0 is the time before the first.
enum class TermId : uint64_t {};
constexpr TermId kNoLaterTerm{UINT64_MAX};

// For system metadata that holds a term, or a time in Unix nanoseconds.
TermId term_in(const Metadata& system, std::string_view key = keys::kTerm);
std::optional<Timestamp> time_in(const Metadata& system, std::string_view key);
void set_term(Metadata& system, std::string_view key, TermId term);
void set_time(Metadata& system, std::string_view key, Timestamp time);

struct Snapshot;

// A point in the past: a time, a snapshot or, given `origin`, a cut of that site.
struct Moment {
  Moment(Timestamp at) : time(at) {}
  Moment(Timestamp at, const Uuid& site, BatchId cut) : time(at), origin(site), batch(cut) {}

  // Whether a version had been made by then: by its batch if `origin` made it, else by its stamp.
  bool includes(Timestamp stamp, const Metadata& system) const;
  // The time up to which this moment shows the changes of the site that made a version.
  Timestamp time_for(const Metadata& system) const;

  Timestamp time;
  std::optional<Uuid> origin;
  BatchId batch{};
  // The sites whose changes this moment shows only up to an earlier time.
  std::map<Uuid, Timestamp> earlier;
  // The term that was in force at this moment, and the next. A version of an older term counts if
  // it had arrived here by the end of `term`.
  TermId term{};
  TermId next_term = kNoLaterTerm;
  // If this is set, it alone decides which versions count.
  std::shared_ptr<const Snapshot> snapshot;
};

// Immutable bytes in a store: staged, or a part of a version. They stay readable while the handle
// lives, whatever is committed meanwhile. Thread-safe. Destruction does no I/O, and must come
// before the store's.
class Part {
 public:
  virtual ~Part() = default;
  virtual uint64_t size_bytes() const = 0;
  virtual PartId id() const = 0;
  // Fills all of `out` with verified bytes, or fails. The range must lie within the part.
  virtual Result<void> read(uint64_t offset, std::span<char> out) const = 0;
  // Whether the part keeps its bytes in memory for as long as it lives.
  virtual bool is_in_memory() const { return false; }
  // For a staged part, what JournalStore::recover_part takes after a restart. Otherwise empty.
  virtual std::string reference() const = 0;
};
using PartPtr = std::shared_ptr<const Part>;

// A version with its bytes held open. A version that xlfs cannot decode (tiered, or encrypted with
// a key that it lacks) opens, so that it can be moved, but its parts fail every read with
// kUnsupported.
struct OpenVersion {
  std::string bucket;
  std::string key;
  ObjectVersion version;
  // One for each of version.parts.
  std::vector<PartPtr> parts;
  // The next two are set only for a patch. These are its own parts, which patch/patch_codec.h
  // reads.
  std::vector<PartPtr> patch_parts;
  // The patch and all that it builds on, each after its bases. They have no layers of their own.
  std::vector<std::shared_ptr<const OpenVersion>> layers;
};

enum class Versioning { kOff, kEnabled, kSuspended };

// One document of a bucket's configuration. Empty if unset.
struct BucketSetting {
  std::string document;
  Timestamp updated_at;
};

enum class RetentionMode { kGovernance, kCompliance };

// The retention that a bucket gives each new version. One of the two periods is 0.
struct DefaultRetention {
  RetentionMode mode = RetentionMode::kGovernance;
  uint32_t days = 0;
  uint32_t years = 0;
};

struct BucketInfo {
  std::string name;
  Timestamp created_at;
  Versioning versioning = Versioning::kOff;
  // By the names in bucket_settings.h.
  std::map<std::string, BucketSetting, std::less<>> settings;
  // These three, and `is_removed`, are read from the settings.
  bool object_lock = false;
  std::optional<DefaultRetention> default_retention;
  bool encrypts = false;
  // The settings could not be read, and nobody has set any since.
  bool has_lost_settings = false;
  // It has been removed, and stays out of sight only because a snapshot has it.
  bool is_removed = false;

  // The document of a setting, or "" if it is unset.
  std::string_view document(std::string_view setting) const {
    const auto found = settings.find(setting);
    return found == settings.end() ? std::string_view() : found->second.document;
  }
  // Call this only if `is_removed`.
  Timestamp removed_at() const;
};

// S3's rules, with "minio" reserved. The error says which rule `name` breaks.
Result<void> check_bucket_name(std::string_view name);

}  // namespace xlfs
