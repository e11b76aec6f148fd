#include "peersync/replication/receive/peer_past.h"

namespace xlfs {
namespace {

constexpr std::chrono::minutes kIdleHold(10);
constexpr size_t kMaxHolds = 16;

bool is_last_cut(const InboundSource& source, BatchId batch) {
  return (source.watermark && source.watermark->batch == batch) ||
         (source.last_whole && source.last_whole->batch == batch);
}

Gaps exceptions_at(const Watermark& cut, Timestamp time) {
  Gaps found;
  for (const Gap& gap : cut.exceptions) {
    if (gap.holds_at(time)) found.push_back({gap.path});
  }
  return found;
}

}  // namespace

class PeerPast::Hold final : public CutHold {
 public:
  Hold(const Uuid& site, BatchId cut) : origin(site), batch(cut) {}
  void renew() override { used_at = steady_now(); }
  bool is_whole() const override { return is_held; }

  const Uuid origin;
  const BatchId batch;
  std::atomic<SteadyTime> used_at = steady_now();
  std::atomic<bool> is_held = true;
};

void PeerPast::let_go(std::span<const InboundSource> sources) {
  holds_.sort([](const auto& a, const auto& b) { return a->used_at.load() > b->used_at.load(); });
  size_t kept = 0;
  holds_.remove_if([&](const std::shared_ptr<Hold>& hold) {
    const bool is_last = std::ranges::any_of(sources, [&](const InboundSource& source) {
      return source.id == hold->origin && is_last_cut(source, hold->batch);
    });
    hold->is_held =
        is_last || (++kept <= kMaxHolds && hold->used_at.load() + kIdleHold > steady_now());
    return !hold->is_held;
  });
}

bool PeerPast::needs(const RetiredCheckpoint& checkpoint) {
  const std::lock_guard lock(mutex_);
  const std::vector<InboundSource> sources = inbound_.sources();
  let_go(sources);
  const auto shows = [&](const Uuid& origin, BatchId cut) {
    return origin == checkpoint.origin && checkpoint.made_in <= cut && cut < checkpoint.replaced_in;
  };
  const auto last_shows = [&](const InboundSource& source) {
    return (source.watermark && shows(source.id, source.watermark->batch)) ||
           (source.last_whole && shows(source.id, source.last_whole->batch));
  };
  return std::ranges::any_of(sources, last_shows) ||
         std::ranges::any_of(holds_,
                             [&](const auto& hold) { return shows(hold->origin, hold->batch); });
}

Moment PeerPast::moment_of(const Watermark& cut) {
  Moment moment(cut.at, cut.origin, cut.batch);
  terms_.date(moment, cut.term);
  return moment;
}

Result<SharpMoment> PeerPast::cut_of(std::string_view peer_name,
                                     const std::optional<Moment>& earlier) {
  const std::lock_guard lock(mutex_);
  const std::vector<InboundSource> sources = inbound_.sources();
  const InboundSource* chosen = nullptr;
  for (const InboundSource& source : sources) {
    if (source.name != peer_name && source.id.str() != peer_name) continue;
    // If several sites have had the name, choose the one that was heard from last.
    if (chosen == nullptr || source.last_heard > chosen->last_heard) chosen = &source;
  }
  if (chosen == nullptr || !chosen->watermark) {
    return Error(ErrorCode::kNotFound,
                 chosen != nullptr
                     ? concat("no cut of ", peer_name, " has fully arrived, or it runs MinIO")
                     : concat("this site has never had a peer called ", printable(peer_name)));
  }
  const Watermark& last = *chosen->watermark;
  SharpMoment sharp{.moment = moment_of(last), .peer = std::string(peer_name)};
  if (earlier && earlier->batch > last.batch)
    return Error(ErrorCode::kNotFound, "that cut has not fully arrived");
  if (earlier && earlier->batch != last.batch) {
    sharp.moment = {earlier->time, last.origin, earlier->batch};
    terms_.date(sharp.moment);
    if (chosen->last_whole && chosen->last_whole->batch == earlier->batch)
      sharp.moment = moment_of(*chosen->last_whole);
  }
  // Until then the versions that are to be stranded would count.
  if (const SiteStanding own = terms_.standing(); own.is_rewinding && sharp.moment.term >= own.term)
    return Error(ErrorCode::kBusy,
                 "this site is still rewinding to the promoted one; try again when it has");
  if (earlier) sharp.earliest = sharp.moment.time = earlier->time;
  sharp.exceptions = exceptions_at(last, sharp.moment.time);
  if (!sharp.exceptions.empty() && chosen->last_whole)
    sharp.last_whole = moment_of(*chosen->last_whole);

  const BatchId batch = sharp.moment.batch;
  const auto held = std::ranges::find_if(holds_, [&](const auto& hold) {
    return hold->origin == last.origin && hold->batch == batch;
  });
  if (held != holds_.end()) {
    sharp.hold = *held;
    sharp.hold->renew();
  } else if (is_last_cut(*chosen, batch)) {
    sharp.hold = holds_.emplace_front(std::make_shared<Hold>(last.origin, batch));
    let_go(sources);
  }
  return sharp;
}

Result<SharpMoment> PeerPast::moment_at(Timestamp time) {
  SharpMoment sharp{time};
  terms_.date(sharp.moment);
  for (const InboundSource& source : inbound_.sources()) {
    const TermId term = sharp.moment.term;
    // Skip MinIO, which makes no cuts, and a removed site that had sent its last change by then.
    if (!source.last_heard || (!source.is_peer && source.last_heard < time)) continue;
    if (!source.watermark && source.is_first_copy && term == TermId{}) {
      return Error(ErrorCode::kNotFound, "the first copy from ", source.name,
                   " is not complete, so neither is the past");
    }
    const auto end = source.term_ends.find(term);
    const bool is_current = source.watermark && source.watermark->term == term;
    if (!is_current && end == source.term_ends.end()) {
      // Nothing that the source wrote in that term is known to be whole.
      sharp.moment.earlier[source.id] = Timestamp();
      sharp.is_provisional = sharp.is_provisional || !source.watermark;
      continue;
    }
    const Timestamp arrived = std::min(time, is_current ? source.watermark->at : end->second);
    const Timestamp shown =
        XLFS_TRY(timeline_page_at(store_, source.id, arrived)).sharp_time_at(arrived);
    if (shown != time) sharp.moment.earlier[source.id] = sharp.peers_until[source.name] = shown;
    if (arrived == time) sharp.earliest = std::min(sharp.earliest, shown);
    if (!is_current) continue;
    const Gaps exceptions = exceptions_at(*source.watermark, shown);
    sharp.exceptions.insert(sharp.exceptions.end(), exceptions.begin(), exceptions.end());
    sharp.is_provisional = sharp.is_provisional || arrived != time || !exceptions.empty();
  }
  return sharp;
}

}  // namespace xlfs
