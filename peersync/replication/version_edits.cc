#include "peersync/replication/version_edits.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "engine/base/time_format.h"
#include "engine/metadata_keys.h"

namespace xlfs::edits {
namespace {

struct Field {
  std::string_view time_key;
  // In the user metadata. The second may be empty.
  std::array<std::string_view, 2> keys;
};

constexpr std::array<Field, 3> kFields = {{
    {keys::kTaggingTimestamp, {keys::kTagging}},
    {keys::kRetentionTimestamp, {keys::kLockUntil, keys::kLockMode}},
    {keys::kLegalHoldTimestamp, {keys::kLegalHold}},
}};

Timestamp time_of(const Field& field, const Metadata& system) {
  return parse_rfc3339(value_of(system, field.time_key)).value_or(Timestamp());
}

// The values break a tie, so that every site picks the same side.
auto rank_of(const Field& field, const Metadata& user, const Metadata& system) {
  return std::tuple(time_of(field, system), value_of(user, field.keys[0]),
                    value_of(user, field.keys[1]));
}

void copy_or_erase(const Metadata& from, std::string_view key, Metadata& to) {
  to.erase(std::string(key));
  if (const auto found = from.find(key); found != from.end()) to.insert(*found);
}

}  // namespace

bool is_time_key(std::string_view system_key) {
  return std::any_of(kFields.begin(), kFields.end(),
                     [&](const Field& field) { return field.time_key == system_key; });
}

Metadata times_in(const Metadata& system) {
  Metadata times;
  for (const Field& field : kFields) copy_or_erase(system, field.time_key, times);
  return times;
}

bool any_later(const Metadata& times, const Metadata& system) {
  return std::any_of(kFields.begin(), kFields.end(), [&](const Field& field) {
    return time_of(field, times) > time_of(field, system);
  });
}

bool merge(ObjectVersion& version, const Metadata& user, const Metadata& system) {
  bool changed = false;
  for (const Field& field : kFields) {
    if (rank_of(field, user, system) <= rank_of(field, version.user, version.system)) continue;
    for (const std::string_view key : field.keys) copy_or_erase(user, key, version.user);
    copy_or_erase(system, field.time_key, version.system);
    changed = true;
  }
  return changed;
}

}  // namespace xlfs::edits
