#include "engine/past/gap_records.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/meta/version_name.h"

namespace xlfs {

Result<Gaps> read_gaps(StoreHistory& store, std::string_view bucket) {
  const auto record = store.stat(keys::kSystemBucket, concat(kGapsPrefix, bucket));
  if (record.is(ErrorCode::kNotFound)) return Gaps();
  if (!record) return record.error();
  return decode_gaps(value_of(record->system, kGapsKey));
}

PutVersion gaps_record(std::string_view bucket, const Gaps& gaps, Timestamp now) {
  PutVersion put{std::string(keys::kSystemBucket), concat(kGapsPrefix, bucket), now};
  put.system.emplace(kGapsKey, encode_gaps(gaps));
  put.user.emplace(keys::kEtag, to_hex(md5(value_of(put.system, kGapsKey))));
  return put;
}

bool lacks_state_at(std::span<const ObjectVersion> versions, const Moment& moment) {
  const auto is_missing = [&](std::string_view name) {
    const auto is_it = [&](const ObjectVersion& one) { return version_name(one.id) == name; };
    return !name.empty() && std::ranges::none_of(versions, is_it);
  };
  const ObjectVersion* next = nullptr;
  const ObjectVersion* shown = nullptr;
  for (const ObjectVersion& version : versions) {
    if (moment.includes(version.stamp, version.system)) {
      shown = &version;
      break;
    }
    if (time_in(version.system, keys::kParkedSince).value_or(Timestamp::max()) <=
        moment.time_for(version.system))
      return true;
    const bool came_later = term_in(version.system, keys::kJoinedIn) > moment.term &&
                            term_in(version.system) != moment.term;
    if (term_in(version.system) < moment.next_term && !came_later) {
      next = &version;
    } else if (is_missing(value_of(version.system, keys::kReplaces)) &&
               time_in(version.system, keys::kOpenSince) <= moment.time) {
      // This version does not count at `moment`, but the missing checkpoint that it replaced may.
      return true;
    }
  }
  if (next == nullptr) return false;
  // A checkpoint that the history keeps says by itself for how long it was the file's state.
  if (shown != nullptr && moment.time_for(shown->system) <
                              time_in(shown->system, keys::kShownUntil).value_or(Timestamp::min()))
    return false;
  const Timestamp time = moment.time_for(next->system);
  const std::string_view replaced = value_of(next->system, keys::kReplaces);
  if (!replaced.empty()) {
    if (shown != nullptr && version_name(shown->id) == replaced) return false;
    if (time_in(next->system, keys::kOpenSince).value_or(Timestamp()) <= time) return true;
  }
  const std::string_view parent = value_of(next->system, keys::kParent);
  // A null version that is here now may have replaced the one that was the parent.
  if (shown != nullptr && parent == version_name(VersionId())) {
    return std::ranges::none_of(versions, [next](const ObjectVersion& one) {
      return one.id.is_nil() && one.stamp < next->stamp;
    });
  }
  return is_missing(parent);
}

}  // namespace xlfs
