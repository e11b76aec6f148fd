#pragma once

#include <array>

#include "engine/api/metadata_keys.h"
#include "engine/api/object.h"

// A version's tags, retention and legal hold can change in place, on any site. Each of the three
// carries the time of its last change, and the later change wins.
namespace xlfs::edits {

// One of those three properties.
struct Label {
  // Its keys in the user metadata, which are also its headers. The second may be empty.
  std::array<std::string_view, 2> keys;
  std::string_view timestamp_key;
  // The header in which MinIO sends the time of the last change.
  std::string_view timestamp_header;
};

constexpr Label kTags{
    {keys::kTagging}, keys::kTaggingTimestamp, "X-Minio-Source-Replication-Tagging-Timestamp"};
constexpr Label kRetention{{keys::kLockUntil, keys::kLockMode},
                           keys::kRetentionTimestamp,
                           "X-Minio-Source-Replication-Retention-Timestamp"};
constexpr Label kHold{{keys::kLegalHold},
                      keys::kLegalHoldTimestamp,
                      "X-Minio-Source-Replication-Legalhold-Timestamp"};
constexpr std::array<Label, 3> kLabels = {kTags, kRetention, kHold};

// Copies the label's values from `wanted` to `user`, and erases those that `wanted` lacks.
void assign(const Label& label, const Metadata& wanted, Metadata& user);

bool is_time_key(std::string_view system_key);
// Gives just the labels' times of last change.
Metadata times_in(const Metadata& system);
// Whether any of `times` is later than the one in `system`.
bool any_later(const Metadata& times, const Metadata& system);
// Takes the labels that were changed later on another copy of the version. Gives whether any was.
bool merge(ObjectVersion& version, const Metadata& user, const Metadata& system);

}  // namespace xlfs::edits
