#pragma once

#include <optional>

#include "engine/api/object.h"

namespace xlfs {

struct LifecycleRule {
  std::string id;

  std::string prefix;
  Metadata tags;
  std::optional<uint64_t> larger_than_bytes;
  std::optional<uint64_t> smaller_than_bytes;

  std::optional<uint64_t> days;
  std::optional<Timestamp> date;
  bool removes_lone_markers = false;
  std::optional<uint64_t> noncurrent_days;
  std::optional<uint64_t> noncurrent_versions_kept;
  std::optional<uint64_t> upload_days;
};

struct Expiry {
  Timestamp at;
  std::string rule_id;
};

// A bucket's lifecycle configuration, and what it says of each version.
struct Lifecycle {
  // Only the enabled rules.
  std::vector<LifecycleRule> rules;
  // The first action that is in the document but is not carried out, such as "Transition".
  std::string unsupported;

  static Result<Lifecycle> parse(std::string_view document);

  // When a current version that is no delete marker expires.
  std::optional<Expiry> expiry_of(std::string_view key, const ObjectVersion& current) const;
  // `newer` counts the non-current versions that are newer than this one.
  bool expires_noncurrent(std::string_view key, const ObjectVersion& version, Timestamp replaced_at,
                          uint64_t newer, Timestamp now) const;
  // Whether a delete marker with no version behind it expires.
  bool expires_marker(std::string_view key, const ObjectVersion& marker, Timestamp now) const;
  bool expires_upload(std::string_view key, Timestamp begun_at, Timestamp now) const;
};

// A client's document as it is to be stored, with an id for each rule. Refuses transitions.
Result<std::string> accept_lifecycle(std::string_view document);

}  // namespace xlfs
