#pragma once

#include <optional>

#include "engine/api/object.h"
#include "engine/base/codec.h"

// The protocol between xlfs sites. xlfs-formats(5) describes it.
namespace xlfs::wire {

constexpr uint64_t kFormat = 2;
constexpr std::string_view kVersionsPath = "/minio/xlfs/peer/v2/versions";
constexpr std::string_view kPartPath = "/minio/xlfs/peer/v2/part";
constexpr std::string_view kVerdictsPath = "/minio/xlfs/peer/v2/verdicts";
constexpr size_t kMaxMessageBytes = 64 * kMiB;
constexpr size_t kMaxEntries = 4096;
// In an entry's system map: the receiver is to encrypt it, with its own key.
constexpr std::string_view kEncryptedKey = "encrypted";

struct PartEntry {
  PartInfo info;
  // Absent if the receiver is to find the bytes by their id.
  std::optional<std::string> bytes;
};

struct Entry {
  enum class Kind : uint8_t { kVersion = 0, kDeleteMarker = 1, kRemoval = 2 };

  Kind kind = Kind::kVersion;
  std::string bucket;
  std::string key;
  VersionId id;
  Timestamp stamp;
  Metadata user;
  Metadata system;
  std::vector<PartEntry> parts;
  // On the site that sends it.
  bool is_current = false;
};

struct Offer {
  Uuid sender;
  std::vector<Entry> entries;
};

// What became of one entry.
struct Answer {
  // The last two are only verdicts: the judge has let it go, or never had it.
  enum class Kind : uint8_t {
    kStored = 0,
    kPartsMissing = 1,
    kNoSuchBucket = 2,
    kRefused = 3,
    kNoRoom = 4,
    kGone = 5,
    kStranded = 6
  };

  Kind kind = Kind::kStored;
  std::string reason;
  // Indexes into the entry's parts.
  std::vector<size_t> missing;
};

// In the reply with the verdicts: the judge's batch that completes what it has put back.
constexpr std::string_view kJudgesBatchHeader = "X-Xlfs-Batch";

// Whether a key of the system metadata goes to an xlfs peer.
bool travels(std::string_view system_key);
// A version with the metadata that an xlfs peer is to get, and its parts by id alone.
Entry entry_for(std::string_view bucket, std::string_view key, const ObjectVersion& version);

// Every message starts with the format, and ends with its last field.
Result<void> check_format(Decoder& in);
Result<void> check_end(const Decoder& in);

std::string encode(const Offer& offer);
std::string encode(std::span<const Answer> answers);
Result<Offer> decode_offer(std::string_view message);
Result<std::vector<Answer>> decode_answers(std::string_view message);

}  // namespace xlfs::wire
