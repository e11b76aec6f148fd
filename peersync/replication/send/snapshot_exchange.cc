#include "peersync/replication/send/snapshot_exchange.h"

#include <algorithm>

namespace xlfs {
namespace {

using Offering = wire::OfferedSnapshot::Standing;

// A deleted snapshot is remembered at least this long, in case word of it is still on its way.
constexpr auto kRememberDeletion = 24h;

const InboundSource* peer_among(std::span<const InboundSource> sources, const Uuid& id) {
  const auto found = std::ranges::find(sources, id, &InboundSource::id);
  return found != sources.end() && found->is_peer ? &*found : nullptr;
}

// A peer's snapshot must never take the name from one that is here.
std::string free_name(const std::vector<Snapshot>& all, const Snapshot& arriving) {
  const auto has_name = [&](const Snapshot& one) {
    return !one.is_deleted() && one.name == arriving.name;
  };
  if (std::ranges::none_of(all, has_name)) return arriving.name;
  return concat(arriving.name.substr(0, 60), '-', arriving.id.str());
}

}  // namespace

// What holds for one pass over the snapshots.
struct SnapshotExchange::Round {
  SiteStanding own;
  std::vector<InboundSource> sources;
  Timestamp now;
  BatchId batch{};

  // The parked changes that a snapshot lacks here, or nothing if it has yet to arrive in full.
  std::optional<Gaps> arrival_of(const wire::OfferedSnapshot& offered, const Uuid& sender,
                                 Terms& terms) const {
    const Snapshot& snapshot = offered.snapshot;
    if (offered.standing != Offering::kDelivered || own.is_rewinding || snapshot.term > own.term)
      return std::nullopt;
    Gaps lacking = offered.exceptions;
    // What is left of earlier terms is for the site that opened this one to deliver. If this site
    // never rewound to the snapshot's term, it may hold versions that were no part of that.
    if (snapshot.term < own.term) {
      return sender == own.opener || (peer_among(sources, own.opener) == nullptr &&
                                      terms.was_in_force(snapshot.term))
                 ? std::optional(lacking)
                 : std::nullopt;
    }
    for (const auto& [site, cut] : snapshot.cuts) {
      const InboundSource* const third = site == sender ? nullptr : peer_among(sources, site);
      if (third == nullptr) continue;
      const std::optional<Watermark>& reached = third->watermark;
      if (!reached || (reached->batch < cut.batch && reached->at < cut.at)) return std::nullopt;
      for (const Gap& gap : reached->exceptions) {
        if (gap.from <= cut.at) lacking.push_back({gap.path});
      }
    }
    return lacking;
  }
};

const wire::OfferedSnapshot* SnapshotExchange::Heard::find(const Uuid& id) const {
  const auto found = list.find(id);
  return found == list.end() ? nullptr : &found->second;
}

// A peer keeps the checkpoints of a cut until a reply confirms a later one. Building that reply
// needs the mutex, so it tells of this snapshot.
Result<void> SnapshotExchange::date(Snapshot& snapshot,
                                    const std::function<Result<void>()>& store) {
  const std::lock_guard lock(mutex_);
  snapshot.term = terms_.standing().writes_in;
  for (const InboundSource& source : sources_()) {
    if (source.is_peer && source.is_first_copy && !source.watermark && snapshot.term == TermId{}) {
      return Error(ErrorCode::kBusy, "the first copy from ", source.name,
                   " is not complete; try again when it is");
    }
    if (!source.is_peer || !source.watermark || source.watermark->term != snapshot.term) continue;
    const Watermark& cut = *source.watermark;
    snapshot.cuts[source.id] = {cut.batch, cut.at};
    for (const Gap& gap : cut.exceptions) {
      if (gap.holds_at(cut.at)) snapshot.exceptions.push_back({gap.path});
    }
  }
  return store();
}

wire::OfferedSnapshot SnapshotExchange::offer(const Snapshot& snapshot, const Uuid& peer,
                                              const Reach& reach, const Round& round) {
  if (snapshot.is_deleted()) return {snapshot, Offering::kDeleted};
  if (!snapshot.is_whole())
    return {snapshot, Offering::kArriving,
            heard_after_.emplace(snapshot.id, reach.cuts.last_change).first->second};
  if (snapshot.is_detached) return {snapshot, Offering::kDetached};
  const wire::OfferedSnapshot* const theirs = heard_[peer].find(snapshot.id);
  if (theirs != nullptr && theirs->standing > Offering::kArriving)
    return {snapshot, Offering::kOnItsWay};

  const InboundSource* const source = peer_among(round.sources, peer);
  const bool cannot_have_removed =
      (reach.standing && reach.standing->is_passive) || source == nullptr || !source->last_heard;
  const bool has_its_removals =
      cannot_have_removed ||
      (theirs != nullptr && source->watermark && source->watermark->batch >= theirs->heard_after);
  // The watermark passes over batches that hold nothing for a peer.
  const bool has_arrived =
      reach.watermark && !reach.is_resending && reach.cuts.read_through >= snapshot.whole_since &&
      reach.watermark->batch >= std::min(snapshot.whole_since, reach.cuts.last_change);
  const bool is_in_step =
      !round.own.is_rewinding && reach.standing && reach.standing->term == round.own.term;
  if (!has_its_removals || !has_arrived || !is_in_step) return {snapshot, Offering::kOnItsWay};
  wire::OfferedSnapshot delivered{snapshot, Offering::kDelivered};
  for (const Gap& gap : reach.watermark->exceptions) {
    if (gap.from <= snapshot.taken_at) delivered.exceptions.push_back({gap.path});
  }
  return delivered;
}

wire::SnapshotNews SnapshotExchange::news_for(const Uuid& peer, const Reach& reach) {
  const std::lock_guard lock(mutex_);
  const Snapshots all = store_.snapshots();
  const Round round{terms_.standing(), all->empty() ? std::vector<InboundSource>() : sources_()};
  std::vector<wire::OfferedSnapshot> list;
  for (const Snapshot& snapshot : *all) {
    if (snapshot.state != Snapshot::State::kDamaged)
      list.push_back(offer(snapshot, peer, reach, round));
  }
  const Heard& heard = heard_[peer];
  wire::SnapshotNews news{heard.digest, clock_.now()};
  if (heard.takes_snapshots && heard.has != wire::digest_of(list)) news.list = std::move(list);
  return news;
}

Result<void> SnapshotExchange::take(const Uuid& peer, std::optional<wire::SnapshotNews> news) {
  const std::lock_guard lock(mutex_);
  Heard& heard = heard_[peer];
  heard.takes_snapshots = news.has_value();
  if (!news) return {};
  heard.has = news->heard;
  if (!news->list) return {};
  const uint64_t digest = wire::digest_of(*news->list);
  heard.behind = std::clamp<std::chrono::nanoseconds>(clock_.now() - news->now, 0ns, 24h);
  heard.list.clear();
  for (wire::OfferedSnapshot& offered : *news->list)
    heard.list.emplace(offered.snapshot.id, std::move(offered));
  // The list counts as heard only once it is stored.
  heard.digest = 0;
  XLFS_TRY(apply());
  heard.digest = digest;
  return {};
}

Result<void> SnapshotExchange::tidy(const std::set<Uuid>& peers) {
  const std::lock_guard lock(mutex_);
  const std::vector<Uuid> all_peers = store_.peers();
  std::erase_if(heard_, [&](const auto& entry) { return !contains(all_peers, entry.first); });
  peers_ = peers;
  return apply();
}

Result<void> SnapshotExchange::apply() {
  const Snapshots before = store_.snapshots();
  std::erase_if(heard_after_,
                [&](const auto& entry) { return !snapshot_with_id(before, entry.first); });
  Round round{terms_.standing(), sources_(), clock_.now()};
  // Editing holds up every write, so first see whether anything would change.
  std::vector<Snapshot> trial = *before;
  merge(trial, round);
  if (trial == *before) return {};
  return store_.edit_snapshots([&](std::vector<Snapshot>& all, BatchId batch) -> Result<void> {
    round.batch = batch;
    merge(all, round);
    return {};
  });
}

void SnapshotExchange::merge(std::vector<Snapshot>& all, const Round& round) const {
  std::set<Uuid> deleted;
  for (const auto& [peer, heard] : heard_) {
    for (const auto& [id, offered] : heard.list) {
      if (offered.standing == Offering::kDeleted) deleted.insert(id);
    }
  }
  for (Snapshot& own : all) {
    if (deleted.contains(own.id) && !own.is_deleted() && !own.is_locked(round.now))
      own.mark_deleted(round.now);
  }
  for (const auto& [peer, heard] : heard_) {
    for (const auto& [id, offered] : heard.list) {
      if (!deleted.contains(id)) take_offered(all, peer, offered, round);
    }
  }
  std::erase_if(all, [&](const Snapshot& own) { return is_unwanted(own, round); });
}

void SnapshotExchange::take_offered(std::vector<Snapshot>& all, const Uuid& peer,
                                    const wire::OfferedSnapshot& offered,
                                    const Round& round) const {
  const Snapshot& theirs = offered.snapshot;
  auto own = std::ranges::find(all, theirs.id, &Snapshot::id);
  if (own == all.end()) {
    const auto live =
        std::ranges::count_if(all, [](const Snapshot& one) { return !one.is_deleted(); });
    if (offered.standing < Offering::kOnItsWay || std::cmp_greater_equal(live, 2 * kMaxSnapshots))
      return;
    Snapshot added = theirs;
    added.name = free_name(all, theirs);
    added.state = Snapshot::State::kArriving;
    added.locked_until = {};
    own = all.insert(all.end(), std::move(added));
  }
  const bool is_arriving = own->state == Snapshot::State::kArriving;
  if (!is_arriving && !own->is_whole()) return;
  if (theirs.locked_until > own->locked_until) {
    own->locked_until = theirs.locked_until;
    own->locked_here_until =
        std::max(own->locked_here_until, theirs.locked_until + heard_.at(peer).behind);
  }
  if (const auto lacking = is_arriving ? round.arrival_of(offered, peer, terms_) : std::nullopt) {
    own->exceptions = theirs.exceptions;
    own->exceptions.insert(own->exceptions.end(), lacking->begin(), lacking->end());
    own->state = Snapshot::State::kWhole;
    own->whole_since = round.batch;
  }
}

// Whether the record is of a snapshot that no peer can deliver, or of a deletion that none needs.
bool SnapshotExchange::is_unwanted(const Snapshot& snapshot, const Round& round) const {
  if (!peers_ || (!snapshot.is_deleted() && snapshot.state != Snapshot::State::kArriving))
    return false;
  if (snapshot.is_deleted() && !peers_->empty() &&
      round.now < snapshot.deleted_at + kRememberDeletion)
    return false;
  const auto cares = [&](const auto& entry) {
    const wire::OfferedSnapshot* const theirs = entry.second.find(snapshot.id);
    return theirs != nullptr &&
           theirs->standing >= (snapshot.is_deleted() ? Offering::kArriving : Offering::kOnItsWay);
  };
  const auto is_heard = [this](const Uuid& peer) {
    const auto heard = heard_.find(peer);
    return heard != heard_.end() && (heard->second.digest != 0 || !heard->second.takes_snapshots);
  };
  return std::ranges::all_of(*peers_, is_heard) && std::ranges::none_of(heard_, cares);
}

bool SnapshotExchange::is_whole_on(const Uuid& peer, const Uuid& snapshot) {
  const std::lock_guard lock(mutex_);
  const wire::OfferedSnapshot* const theirs = heard_[peer].find(snapshot);
  return theirs != nullptr && theirs->standing > Offering::kArriving;
}

std::string SnapshotExchange::owed_to(const Uuid& peer) {
  const std::lock_guard lock(mutex_);
  const Heard& heard = heard_[peer];
  for (const Snapshots all = store_.snapshots(); const Snapshot& own : *all) {
    const wire::OfferedSnapshot* const theirs = heard.find(own.id);
    const bool has_it = theirs != nullptr && theirs->standing > Offering::kArriving;
    if (own.is_deleted() && has_it && theirs->snapshot.locked_until == Timestamp()) return own.name;
    if (!own.is_whole() || own.is_detached ||
        (theirs != nullptr && theirs->standing == Offering::kDeleted))
      continue;
    if (!has_it || theirs->snapshot.locked_until < own.locked_until) return own.name;
  }
  return "";
}

}  // namespace xlfs
