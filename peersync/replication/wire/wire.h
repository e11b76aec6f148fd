#pragma once

#include <optional>

#include "engine/api/batch.h"
#include "engine/api/object.h"
#include "engine/base/codec.h"

// The protocol between xlfs sites, whose bytes xlfs-formats(5) describes.
//
// A sender offers versions as entries, which name their parts by id. The receiver answers for each
// entry, and the sender supplies only the parts that the receiver lacks, so an offer can safely be
// repeated. A version that changes an earlier one goes as a patch. Notices (notice.h) announce
// changes ahead of their data. Every call is encrypted (sealed_call.h) with a secret that only the
// two sites know (pair_secrets.h), and carries the caller's term (terms.h).
namespace xlfs::wire {

constexpr uint64_t kFormat = 2;
constexpr std::string_view kVersionsPath = "/minio/xlfs/peer/v2/versions";
constexpr std::string_view kPartPath = "/minio/xlfs/peer/v2/part";
constexpr std::string_view kVerdictsPath = "/minio/xlfs/peer/v2/verdicts";
constexpr size_t kMaxMessageBytes = 64 * kMiB;
constexpr size_t kMaxEntries = 4096;
// A key of an entry's system map. It tells the receiver to encrypt the version with its own key.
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
  // Whether the version is the key's current one on the sender.
  bool is_current = false;
  // As ObjectVersion::content.
  ContentId content;
  // Set if `parts` are those of a patch. It has no sources: the receiver finds the bases.
  std::optional<Patch> patch;
};

struct Offer {
  Uuid sender;
  std::vector<Entry> entries;
};

// What became of one entry.
struct Answer {
  // kGone and kStranded are verdicts of a term's judge, which has removed the version, or never had
  // it.
  enum class Kind : uint8_t {
    kStored = 0,
    kPartsMissing = 1,
    kNoSuchBucket = 2,
    kRefused = 3,
    kNoRoom = 4,
    kGone = 5,
    kStranded = 6,
    kBaseMissing = 7
  };

  Kind kind = Kind::kStored;
  std::string reason;
  // Indexes into the entry's parts.
  std::vector<size_t> missing;
};

// In the reply with the verdicts: the judge's batch that completes its corrections.
constexpr std::string_view kJudgesBatchHeader = "X-Xlfs-Batch";

// Whether a key of the system metadata goes to an xlfs peer.
bool travels(std::string_view system_key);
// Describes a version with the metadata that an xlfs peer gets, and its parts by id alone. The
// parts of an SSE-C version are its ciphertext.
Entry entry_for(std::string_view bucket, std::string_view key, const ObjectVersion& stored);

// Every message starts with the format, and ends with its last field.
Result<void> check_format(Decoder& in);
Result<void> check_end(const Decoder& in);

std::string encode(const Offer& offer);
std::string encode(std::span<const Answer> answers);
Result<Offer> decode_offer(std::string_view message);
Result<std::vector<Answer>> decode_answers(std::string_view message);

}  // namespace xlfs::wire
