#include "fusefs/tree/history_view.h"

#include <algorithm>

#include "engine/api/bucket_settings.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/past/gap_records.h"
#include "engine/past/shadows.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

std::string name_of_cut(std::string_view peer, const Moment& cut) {
  return concat(peer, '@', format_rfc3339(cut.time), ',', static_cast<uint64_t>(cut.batch));
}

// The time since which replacing or removing a version has left no trace in this bucket, if any.
std::optional<Timestamp> unversioned_since(const BucketInfo& bucket) {
  if (bucket.versioning == Versioning::kEnabled) return std::nullopt;
  const auto setting = bucket.settings.find(settings::kVersioning);
  return bucket.versioning == Versioning::kSuspended && setting != bucket.settings.end()
             ? setting->second.updated_at
             : bucket.created_at;
}

}  // namespace

HistoryView::HistoryView(std::shared_ptr<const Snapshot> snapshot)
    : HistoryView(snapshot->taken_at) {
  sharp_.exceptions = snapshot->exceptions;
  sharp_.moment.snapshot = std::move(snapshot);
}

Result<void> HistoryView::sharpen(const Sources& sources) {
  SharpMoment others =
      sources.peers != nullptr ? XLFS_TRY(sources.peers->moment_at(asked_)) : SharpMoment{asked_};
  if (moment().origin) {
    others.moment.earlier.erase(*moment().origin);
    others.peers_until.erase(sharp_.peer);
    sharp_.moment.earlier = std::move(others.moment.earlier);
    sharp_.peers_until = std::move(others.peers_until);
    sharp_.exceptions.insert(sharp_.exceptions.end(), others.exceptions.begin(),
                             others.exceptions.end());
  } else {
    sharp_ = std::move(others);
  }
  TimelinePage page = XLFS_TRY(timeline_page_at(sources.store, sources.site, asked_));
  for (const Blur& blur : sources.unrecorded) page.add(blur);
  own_time_ = page.sharp_time_at(asked_);
  if (own_time_ != asked_) sharp_.moment.earlier[sources.site] = own_time_;
  sharp_.earliest = std::min(sharp_.earliest, own_time_);
  for (const Gap& gap : sources.parked) {
    if (!gap.holds_at(own_time_)) continue;
    sharp_.exceptions.push_back(gap);
    sharp_.is_provisional = !moment().origin;
  }
  // The last cut of a peer is kept however old it is, so it is never beyond the history.
  is_beyond_history_ = asked_ < sources.history_from && !moment().origin;
  return {};
}

Result<HistoryView> HistoryView::parse(std::string_view text, PeerView* peers,
                                       const Snapshots& snapshots) {
  if (const std::optional<Timestamp> time = parse_rfc3339(text)) return HistoryView(*time);
  const size_t sign = text.rfind('@');
  const std::vector<std::string_view> fields = split(text.substr(sign + 1), ',');
  const auto time = parse_rfc3339(fields.front());
  const auto batch = parse_integer<uint64_t>(fields.back());
  std::optional<Moment> earlier;
  if (sign != text.npos && fields.size() == 2 && time && batch)
    earlier.emplace(*time, Uuid(), BatchId{*batch});
  PeerView no_peers;
  auto cut =
      (peers != nullptr ? *peers : no_peers).cut_of(earlier ? text.substr(0, sign) : text, earlier);
  if (!cut) {
    const std::string prefix = concat(kSnapshotsName, '/');
    if (auto found =
            snapshot_named(snapshots, text.substr(text.starts_with(prefix) ? prefix.size() : 0)))
      return HistoryView(std::move(found));
    return Error(cut.error().code, "'", text,
                 "' is neither a time with a zone, such as 2026-03-01T18:00Z, nor a whole "
                 "snapshot, nor a peer with a complete cut: ",
                 cut.error().message);
  }
  HistoryView view(cut->moment.time);
  view.sharp_ = cut.take();
  return view;
}

Result<void> HistoryView::check_is_past(Timestamp now) const {
  if (!is_of_time() || moment().time <= now) return {};
  return invalid(name(), " is in the future; check the time zone");
}

std::string HistoryView::name() const {
  if (moment().snapshot) return concat(kSnapshotsName, '/', moment().snapshot->name);
  return moment().origin ? name_of_cut(sharp_.peer, moment()) : format_rfc3339(asked_);
}

std::string HistoryView::describe() const {
  std::string text = format_rfc3339(own_time_);
  for (const auto& [peer, time] : sharp_.peers_until)
    text += concat(' ', peer, '=', format_rfc3339(time));
  return text;
}

std::string HistoryView::last_whole_cut() const {
  return sharp_.last_whole ? name_of_cut(sharp_.peer, *sharp_.last_whole) : "";
}

void HistoryView::renew() const {
  if (sharp_.hold) sharp_.hold->renew();
}

Result<Gaps> HistoryView::gaps_in(StoreHistory& store, std::string_view bucket) const {
  renew();
  Gaps gaps;
  if (moment().snapshot) {
    // Nothing that a snapshot shows is ever removed.
    XLFS_TRY(still_whole(store, *moment().snapshot));
  } else {
    gaps = XLFS_TRY(read_gaps(store, bucket));
    if (const auto info = store.bucket(bucket)) {
      if (const auto since = unversioned_since(*info)) gaps.push_back({"", *since});
      if (is_beyond_history_) gaps.push_back({"", info->created_at});
    }
  }
  std::erase_if(gaps, [this](const Gap& gap) {
    return !gap.holds_at(asked_) && !gap.holds_at(sharp_.earliest) && !gap.holds_at(own_time_);
  });
  for (const Gap& parked : sharp_.exceptions) {
    if (parked.path.empty()) gaps.emplace_back();
    if (bucket_of(parked.path) == bucket) gaps.push_back({std::string(key_of(parked.path))});
  }
  return gaps;
}

bool HistoryView::is_missing_from(std::span<const ObjectVersion> versions) const {
  if (versions.empty()) return false;
  const ObjectVersion* const shown = version_at(versions, moment());
  const auto follows_damage = [](const ObjectVersion& one) {
    return value_of(one.system, keys::kParent) == keys::kLostParent;
  };
  if (moment().snapshot) return shown == nullptr && std::ranges::any_of(versions, follows_damage);
  // A cut that is held has fully arrived. So nothing of it is missing, even if later versions from
  // its site refer to versions that were never sent.
  const auto later = versions.first(shown == nullptr ? versions.size() : shown - versions.data());
  const auto is_of_origin = [this](const ObjectVersion& one) {
    return Uuid::parse(value_of(one.system, keys::kOrigin)) == moment().origin;
  };
  if (sharp_.hold && sharp_.hold->is_whole() && (later.empty() || is_of_origin(later.back())))
    return false;
  // A null version replaced whatever was there without a trace.
  const bool has_no_start = versions.back().id.is_nil() && !moment().origin && shown == nullptr;
  return has_no_start || lacks_state_at(versions, moment());
}

Error HistoryView::missing(std::string_view path) const {
  if (moment().snapshot) {
    return Error(ErrorCode::kIo, "the snapshot ", moment().snapshot->name, " lacks ", path,
                 ": its changes were parked then, or it has been damaged since");
  }
  if (moment().origin && !(sharp_.hold && sharp_.hold->is_whole())) {
    return Error(ErrorCode::kStale, sharp_.peer, " has made a later cut, and ", path,
                 " is no longer kept as it was in this one; start again");
  }
  return Error(ErrorCode::kIo, "what ", path, " was at ", name(),
               " is not known: it was open for writing or parked then, or "
               "its history does not reach that far; see `xlfs versions`");
}

const ObjectVersion* version_at(std::span<const ObjectVersion> versions, const Moment& moment) {
  for (const ObjectVersion& version : versions) {
    if (moment.includes(version.stamp, version.system)) return &version;
  }
  return nullptr;
}

}  // namespace xlfs
