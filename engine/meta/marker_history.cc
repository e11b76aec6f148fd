#include "engine/meta/marker_history.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/metadata_codec.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

constexpr uint64_t kHistoryVersion = 1;
constexpr size_t kTimeOnlyStatesKept = 8;

// Whether `key` describes one write of a marker. All other metadata is the marker's attributes.
bool belongs_to_the_write(std::string_view key) {
  return key == keys::kAtime || key == keys::kMtime || key == keys::kCtime || key == keys::kEtag ||
         key == keys::kFormat || key == keys::kOrigin || key == keys::kBatch ||
         key == keys::kParent || key == keys::kTerm || key == keys::kJoinedIn ||
         key == keys::kWrittenAfter || key == keys::kOnlyForSnapshots ||
         key == keys::kStrandedAfter || key == keys::kRegainedAfter || key == marks::kUserStatus ||
         key == kAttributesStampKey || key.starts_with("x-minio-internal-replica") ||
         is_private_key(key) || describes_bytes(key);
}

Metadata attributes_in(Metadata metadata) {
  std::erase_if(metadata, [](const auto& field) { return belongs_to_the_write(field.first); });
  return metadata;
}

template <typename Version>
bool same_attributes(const Version& a, const Version& b) {
  return a.delete_marker == b.delete_marker && attributes_in(a.user) == attributes_in(b.user) &&
         attributes_in(a.system) == attributes_in(b.system);
}

void take_attributes(const Metadata& from, Metadata& to) {
  std::erase_if(to, [](const auto& field) { return !belongs_to_the_write(field.first); });
  to.merge(attributes_in(from));
}

Timestamp attributes_stamp(const StoredVersion& marker) {
  return time_in(marker.system, kAttributesStampKey).value_or(marker.stamp);
}

}  // namespace

std::vector<ObjectVersion> earlier_states(const StoredVersion& marker) {
  Decoder in(value_of(marker.system, kMarkerHistoryKey));
  if (in.number() != kHistoryVersion) return {};
  std::vector<ObjectVersion> states;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    ObjectVersion& state = states.emplace_back();
    state.stamp = in.time();
    state.delete_marker = in.flag();
    state.user = decode_metadata(in);
    state.system = decode_metadata(in);
  }
  if (!in.ok()) states.clear();
  return states;
}

std::vector<ObjectVersion> states_since(const StoredVersion& marker, Timestamp time,
                                        const StateCheck& is_needed) {
  std::vector<ObjectVersion> all = earlier_states(marker);
  all.insert(all.begin(), view_of(marker));
  size_t recent = marker.delete_marker && all.size() > 1 ? 2 : 1;
  while (recent < all.size() && all[recent - 1].stamp > time) ++recent;
  std::vector<ObjectVersion> kept;
  for (size_t i = 1; i < all.size(); ++i) {
    if (i < recent) {
      kept.push_back(all[i]);
    } else if (is_needed(all, i)) {
      set_value(kept.emplace_back(all[i]).system, keys::kOnlyForSnapshots, "1");
    }
  }
  return kept;
}

void set_earlier_states(StoredVersion& marker, std::span<const ObjectVersion> states) {
  if (states.empty()) {
    marker.system.erase(std::string(kMarkerHistoryKey));
    return;
  }
  Encoder out;
  out.number(kHistoryVersion).number(states.size());
  for (const ObjectVersion& state : states) {
    out.time(state.stamp).flag(state.delete_marker);
    encode_metadata(out, state.user);
    encode_metadata(out, state.system);
  }
  set_value(marker.system, kMarkerHistoryKey, out.take());
}

void inherit_history(const StoredVersion& previous, StoredVersion& next,
                     const StateCheck& is_needed) {
  std::vector<ObjectVersion> states = earlier_states(previous);
  if (is_visible(previous) &&
      (previous.stamp < next.stamp || term_in(previous.system) < term_in(next.system) ||
       value_of(previous.system, keys::kWrittenAfter) !=
           value_of(next.system, keys::kWrittenAfter))) {
    ObjectVersion state = view_of(previous);
    marks::erase_all(state.user, state.system);
    states.insert(states.begin(), std::move(state));
  }
  // States age one at a time, so only the one that has just left the latest few needs a look.
  const size_t aged = kTimeOnlyStatesKept;
  if (states.size() > aged + 1 && same_attributes(states[aged], states[aged + 1]) &&
      !is_needed(states, aged)) {
    states.erase(states.begin() + aged);
  }
  set_earlier_states(next, states);
}

bool is_stranded_state(const ObjectVersion& state) {
  return state.system.contains(keys::kStrandedAfter) &&
         !state.system.contains(keys::kRegainedAfter);
}

void stamp_attributes(const StoredVersion* previous, StoredVersion& next) {
  const bool unchanged = previous != nullptr && same_attributes(*previous, next);
  set_time(next.system, kAttributesStampKey, unchanged ? attributes_stamp(*previous) : next.stamp);
}

std::optional<StoredVersion> merge_markers(const StoredVersion& local,
                                           const StoredVersion& replica) {
  const bool later_write = replica.stamp > local.stamp;
  const bool later_attributes = attributes_stamp(replica) > attributes_stamp(local);
  if (!later_write && !later_attributes) return std::nullopt;
  StoredVersion merged = later_write ? replica : local;
  const StoredVersion& attributes = later_attributes ? replica : local;
  take_attributes(attributes.user, merged.user);
  take_attributes(attributes.system, merged.system);
  set_time(merged.system, kAttributesStampKey, attributes_stamp(attributes));
  // This site's attributes won, and a peer that has not had them is still owed them.
  const auto owed = local.system.find(marks::kReplicationStatus);
  if (!later_attributes && owed != local.system.end()) merged.system.insert(*owed);
  return merged;
}

}  // namespace xlfs
