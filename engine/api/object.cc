#include "engine/api/object.h"

#include "engine/api/bucket_settings.h"
#include "engine/api/snapshot.h"
#include "engine/base/codec.h"
#include "engine/base/digest.h"

namespace xlfs {

bool tells_of_encryption(const Metadata& system) {
  const auto found = system.lower_bound(keys::kEncryptionPrefix);
  return found != system.end() && found->first.starts_with(keys::kEncryptionPrefix);
}

ContentId content_of(const ObjectVersion& version) {
  if (!version.content.is_nil()) return version.content;
  Encoder identity;
  for (const PartInfo& part : version.parts) {
    if (part.size_bytes > 0) identity.bytes(part.id.bytes()).number(part.size_bytes);
  }
  return {*Uuid::from_bytes(sha256(identity.str()).substr(0, sizeof(Uuid)))};
}

uint64_t data_bytes_of(const ObjectVersion& version) {
  if (version.patch) return version.patch->data_bytes;
  uint64_t bytes = version.size_bytes;
  for (const PartInfo& part : version.parts) {
    if (part.id.is_nil()) bytes -= std::min(bytes, part.size_bytes);
  }
  return bytes;
}

TermId term_in(const Metadata& system, std::string_view key) {
  return TermId{parse_integer<uint64_t>(value_of(system, key)).value_or(0)};
}

std::optional<Timestamp> time_in(const Metadata& system, std::string_view key) {
  const auto ns = parse_integer<int64_t>(value_of(system, key));
  return ns ? std::optional(from_unix_ns(*ns)) : std::nullopt;
}

void set_term(Metadata& system, std::string_view key, TermId term) {
  set_value(system, key, concat(static_cast<uint64_t>(term)));
}

void set_time(Metadata& system, std::string_view key, Timestamp time) {
  set_value(system, key, concat(unix_ns(time)));
}

Timestamp Moment::time_for(const Metadata& system) const {
  if (earlier.empty()) return time;
  const auto found = earlier.find(Uuid::parse(value_of(system, keys::kOrigin)).value_or(Uuid()));
  return found == earlier.end() ? time : found->second;
}

bool Moment::includes(Timestamp stamp, const Metadata& system) const {
  if (snapshot) return snapshot->includes(stamp, system);
  if (system.contains(keys::kOnlyForSnapshots)) return false;
  // MinIO knows no terms, and names no origin.
  if (system.contains(keys::kOrigin)) {
    const TermId written_in = term_in(system);
    if (written_in != term && term_in(system, keys::kJoinedIn) > term) return false;
    if (written_in < term || written_in >= next_term) return written_in < term;
  }
  if (origin && Uuid::parse(value_of(system, keys::kOrigin)) == origin) {
    if (const auto made_in = parse_integer<uint64_t>(value_of(system, keys::kBatch))) {
      return BatchId{*made_in} <= batch;
    }
  }
  return stamp <= time_for(system);
}

Timestamp BucketInfo::removed_at() const {
  return settings.find(settings::kRemoved)->second.updated_at;
}

}  // namespace xlfs
