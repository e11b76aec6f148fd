#include "fusefs/posix/past.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "engine/metadata_keys.h"

namespace xlfs {

Result<Past> Past::parse(std::string_view text, PeerView* peers) {
  if (const std::optional<Timestamp> time = parse_rfc3339(text)) return Past(*time);
  const size_t sign = text.rfind('@');
  const std::vector<std::string_view> fields = split(text.substr(sign + 1), ',');
  const auto time = parse_rfc3339(fields.front());
  const auto batch = parse_integer<uint64_t>(fields.back());
  const bool names_a_cut = sign != text.npos && fields.size() == 2 && time && batch;
  const std::string_view peer = names_a_cut ? text.substr(0, sign) : text;

  const auto last = peers != nullptr ? peers->watermark_of(peer) : PeerView().watermark_of(peer);
  if (!last) {
    return Error{last.error().code,
                 concat("'", text, "' is neither a time with a zone, such as 2026-03-01T18:00Z, ",
                        "nor a peer with a complete cut: ", last.error().message)};
  }
  Past past(last->at);
  past.moment_ = {last->at, last->origin, last->batch};
  if (names_a_cut) past.moment_ = {*time, last->origin, BatchId{*batch}};
  if (past.moment_.batch > last->batch) {
    return Error{ErrorCode::kNotFound, concat("the cut ", text, " has not fully arrived")};
  }
  past.peer_ = peer;
  past.peers_ = peers;
  return past;
}

std::string Past::name() const {
  const std::string time = format_rfc3339(moment_.time);
  return moment_.origin ? concat(peer_, '@', time, ',', static_cast<uint64_t>(moment_.batch))
                        : time;
}

bool Past::is_superseded() const {
  if (peers_ == nullptr) return false;
  const auto last = peers_->watermark_of(peer_);
  return !last || last->origin != moment_.origin || last->batch != moment_.batch;
}

Result<void> Past::check_kept(std::span<const ObjectVersion> versions,
                              std::string_view path) const {
  const ObjectVersion* const shown = version_at(versions, moment_);
  const size_t later = shown == nullptr ? versions.size() : shown - versions.data();
  if (later == 0) return {};
  const Metadata& next = versions[later - 1].system;
  const std::string_view parent =
      value_of(next, next.contains(keys::kReplaces) ? keys::kReplaces : keys::kParent);
  const auto is_parent = [&](const ObjectVersion& one) { return version_name(one.id) == parent; };
  if (parent.empty() || std::any_of(versions.begin(), versions.end(), is_parent)) return {};
  return Error{ErrorCode::kStale, concat(peer_, " has made a later cut, and no longer keeps ", path,
                                         " as it was in this one; start again")};
}

const ObjectVersion* version_at(std::span<const ObjectVersion> versions, const Moment& moment) {
  for (const ObjectVersion& version : versions) {
    if (moment.includes(version.stamp, version.system)) return &version;
  }
  return nullptr;
}

}  // namespace xlfs
